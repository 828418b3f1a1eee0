"""What training and evaluation may ask of a model, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from genfair.config.model import ModelSettings
from genfair.config.recipe import GenerationSettings, Precision
from genfair.data.tables import Table
from genfair.models.log_probs import token_log_probs
from genfair.models.packing import Rows, Tokens, flat_tokens
from genfair.models.sampling import Sampler


@dataclass(frozen=True)
class LoadOptions:
    """What a model is loaded for. A limit of None is the model's own."""

    max_source_tokens: int | None = None
    max_target_tokens: int | None = None
    precision: Precision = "fp32"
    device: str = "cpu"
    """On "meta" the model has its shapes, and no weights are read."""
    training_rows: Table | None = None
    """None if it only predicts. A new model takes its vocabulary from these."""
    seed: int = 0
    """For weights that start at random."""
    sharding: Callable[[torch.dtype], AbstractContextManager[None]] | None = None
    """Given by a backend that splits the weights. Within its context, a rank loads only its own part."""

    @property
    def trains(self) -> bool:
        return self.training_rows is not None

    @property
    def needs_weights(self) -> bool:
        return self.device != "meta"


def whole_shape(parameter: Any) -> torch.Size:
    """A shard under ZeRO-3 is empty, and 4-bit weights are packed. Each keeps its true shape aside."""
    unpacked = getattr(parameter, "quant_state", None) or parameter
    return torch.Size(getattr(parameter, "ds_shape", unpacked.shape))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the making of new weights, which happens on the CPU, so that all ranks start alike."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass(frozen=True)
class Encoded:
    """A source or a target, made ready once by its family.

    Callers read only `size` and `truncated`, so a family with images subclasses it to add their paths.
    """

    tokens: Tokens
    truncated: bool = False

    @property
    def size(self) -> int:
        return len(self.tokens)

    def fetch(self, seed: int | None = None) -> Self:
        """Start to load whatever is on disk, for a call soon after. `seed` decides any augmentation."""
        return self


class TargetScores(NamedTuple):
    """One entry a target, in the order given: all of the first source's, then the second's."""

    log_prob: Tensor
    """Summed over the target's tokens."""
    cross_entropy: Tensor
    """The mean over the target's tokens, with label smoothing."""
    length: Tensor

    @classmethod
    def from_logits(
        cls, logits: Tensor, places: Tensor, targets: Sequence[Sequence[Encoded]], label_smoothing: float
    ) -> "TargetScores":
        """`places` names, for each token of each target in turn, the row of `logits` that predicts it."""
        texts = [target.tokens for own in targets for target in own]
        rows, labels = Rows(list(map(len, texts)), logits.device), flat_tokens(texts, logits.device)
        of_labels, of_all = token_log_probs(logits, places, labels, means=label_smoothing > 0)
        log_prob = smoothed = rows.pad(of_labels).sum(1)
        if label_smoothing:
            smoothed = log_prob.lerp(rows.pad(of_all).sum(1), label_smoothing)
        return cls(log_prob, -smoothed / rows.lengths, rows.lengths)


class Predictor(nn.Module, ABC):
    """All that evaluation asks of a model."""

    max_source_tokens: int
    max_target_tokens: int
    prompt: str | None = None
    """What the model reads, with any default filled in."""
    reads_images = False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encode_sources(self, examples: Table) -> list[Encoded]:
        """Prepare each example's source, from whichever columns this family reads."""

    @abstractmethod
    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        """Decode one text for each source, without sampling."""

    @abstractmethod
    def own_generation(self) -> GenerationSettings:
        """The decoding settings that the checkpoint was released with."""

    def check_generation(self, settings: GenerationSettings) -> None:
        """Raise InputError if this model cannot decode with these settings."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, architecture and vocabulary as they were loaded, from wherever."""


class TextGenerator(Predictor):
    """A family that trains. Gradients flow through `forward` alone, so that DDP and ZeRO see all of them."""

    form: str
    """How `forward` shares work among a source's targets, for the run's record."""

    @abstractmethod
    def encode_targets(self, texts: Sequence[str]) -> list[Encoded]:
        """Prepare references or candidates."""

    @abstractmethod
    def forward(
        self, sources: Sequence[Encoded], targets: Sequence[Sequence[Encoded]], label_smoothing: float = 0.0
    ) -> TargetScores:
        """Score one or more targets for each source.

        Every call must run the same submodules in the same order, whatever the inputs, since under
        ZeRO-3 each submodule's call is an exchange between all ranks.
        """

    @abstractmethod
    def sample(self, sources: Sequence[Encoded], sampler: Sampler) -> list[list[str]]:
        """Draw `sampler.count` texts for each source."""

    @abstractmethod
    def enable_gradient_checkpointing(self) -> None:
        """Keep only each layer's inputs, and run the layer again in the backward pass."""

    @abstractmethod
    def cache_values(self, source: Encoded, sequences: int, steps: int) -> int:
        """How many numbers decoding holds for a source, once each of its `sequences` has taken `steps`."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write a folder that `load_model` reads, and the family's own library too."""

    @abstractmethod
    def save_generation(self, folder: Path, settings: GenerationSettings) -> None:
        """Make `settings` the defaults of the model saved in `folder`."""

    def reloading(self, settings: ModelSettings) -> ModelSettings:
        """The settings, but for the name, with which to load what `save` writes."""
        return settings

    @property
    def weight_bits(self) -> int | None:
        """The bits of each frozen weight in its layers, if they are quantised."""
        return None

    def saved_parameters(self) -> dict[str, nn.Parameter]:
        """Those that `save` writes."""
        return dict(self.named_parameters())

    def backbone_parameters(self) -> list[nn.Parameter]:
        """Those of the image encoder, which may have a learning rate of their own."""
        return []

    def count_parameters(self) -> dict[str, int]:
        total = sum(whole_shape(one).numel() for one in self.parameters())
        trainable = sum(whole_shape(one).numel() for one in self.parameters() if one.requires_grad)
        return {"total": total, "trainable": trainable}
