"""The objectives that see group labels. Each treats an example of unknown group as cross-entropy does."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from genfair.seeds import shuffled, systematic_sample
from genfair.training.objectives import Objective

GroupLabels = Mapping[str, Sequence[str]]
"""For each training example's id, its groups: none if they are unknown."""

# A share that underflowed could leave a step with no example to run.
_MIN_SHARE = 1e-30


def balancing_weights(groups: GroupLabels) -> dict[str, float]:
    """Weights of mean 1, under which all groups count alike."""
    sizes = Counter(group for own in groups.values() for group in own)
    per_group = sum(map(bool, groups.values())) / len(sizes)
    return {id_: sum(per_group / sizes[group] for group in own) or 1.0 for id_, own in groups.items()}


class Reweight(Objective):
    def __init__(self, groups: GroupLabels) -> None:
        self._weights = balancing_weights(groups)

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        # Not normalised within the batch, which would shrink the weights of a group too rare to be in each.
        return losses.new_tensor([self._weights[id_] for id_ in ids]) / len(ids)


class Oversample(Objective):
    """An epoch keeps its length, so that all methods take the same number of steps."""

    def __init__(self, groups: GroupLabels) -> None:
        self._groups, self._weights = groups, balancing_weights(groups)

    def epoch(self, ids: Sequence[str], *seed: int | str) -> list[int]:
        # Sorted by group, so that each group too is drawn as often as its weights say.
        order = sorted(shuffled(ids, *seed), key=lambda position: tuple(self._groups[ids[position]]))
        return systematic_sample(order, [self._weights[ids[position]] for position in order], *seed)


class GroupDRO(Oversample):
    """Sagawa et al. (ICLR 2020): balanced batches, and weight that shifts to the groups of highest loss."""

    reads_losses = True

    def __init__(self, groups: GroupLabels, step_size: float) -> None:
        super().__init__(groups)
        self._step_size, self._names = step_size, sorted({group for own in groups.values() for group in own})
        self._log_weights = torch.zeros(len(self._names), dtype=torch.float64).log_softmax(0)

    def weights(self, losses: Tensor, ids: Sequence[str]) -> Tensor:
        members = losses.new_tensor([[name in self._groups[id_] for id_ in ids] for name in self._names])
        averaging = members / members.sum(1, keepdim=True).clamp(min=1)
        # A group that is not in the batch has a loss of zero, as in their Algorithm 1.
        self._log_weights = (self._log_weights + self._step_size * averaging @ losses).log_softmax(0)
        shares, known = self._log_weights.exp().clamp(min=_MIN_SHARE), members.any(0)
        return (shares @ averaging * known.double().mean()).where(known, 1 / len(ids))

    def state(self) -> dict[str, Any]:
        return {"group_log_weights": dict(zip(self._names, self._log_weights.tolist(), strict=True))}

    def restore(self, record: Mapping[str, Any]) -> None:
        saved = record["group_log_weights"]
        self._log_weights = self._log_weights.new_tensor([saved[name] for name in self._names])
