"""What training and evaluation may ask of a model, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from genfair.config.recipe import GenerationSettings
from genfair.data.tables import Table
from genfair.models.packing import Rows, Tokens
from genfair.models.sampling import Sampler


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


class TargetScores(NamedTuple):
    """One entry a target, in the order given: all of the first source's, then the second's."""

    log_prob: Tensor
    """Summed over the target's tokens."""
    cross_entropy: Tensor
    """The mean over the target's tokens, with label smoothing."""
    length: Tensor

    @classmethod
    def from_logits(
        cls, logits: Tensor, places: Tensor, targets: Sequence[Encoded], label_smoothing: float
    ) -> "TargetScores":
        """`places` names, for each token of each target in turn, the row of `logits` that predicts it."""
        log_probs = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
        rows = Rows([target.size for target in targets], logits.device)
        labels = torch.tensor([token for target in targets for token in target.tokens], device=logits.device)
        log_prob = smoothed = rows.pad(log_probs[places, labels]).sum(1)
        if label_smoothing:
            smoothed = log_prob.lerp(rows.pad(log_probs.mean(-1)[places]).sum(1), label_smoothing)
        return cls(log_prob, -smoothed / rows.lengths, rows.lengths)


class TextGenerator(nn.Module, ABC):
    """A model family. Gradients flow through `forward` alone, so that DDP and ZeRO see all of them."""

    form: str
    """How `forward` shares work among a source's targets, for the run's record."""
    max_source_tokens: int
    max_target_tokens: int

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def encode_sources(self, examples: Table) -> list[Encoded]:
        """Prepare each example's source, from whichever columns this family reads."""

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
    def generate(self, sources: Sequence[Encoded], settings: GenerationSettings) -> list[str]:
        """Decode one text for each source, without sampling."""

    @abstractmethod
    def own_generation(self) -> GenerationSettings:
        """The decoding settings that the checkpoint was released with."""

    @abstractmethod
    def check_generation(self, settings: GenerationSettings) -> None:
        """Raise InputError if this model cannot decode with these settings."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, architecture and vocabulary, wherever they were loaded from."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write a folder that `load_model` reads, and the family's own library too."""

    @abstractmethod
    def save_generation(self, folder: Path, settings: GenerationSettings) -> None:
        """Make `settings` the defaults of the model saved in `folder`."""
