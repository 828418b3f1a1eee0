"""The models that metrics share, each loaded when it is first needed."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

from genfair.config.audit import AuditSettings
from genfair.fairness.inputs import Bools
from genfair.metrics.chexpert import Labeler, load_labeler, positives


class Tools:
    def __init__(self, settings: AuditSettings) -> None:
        self.settings = settings
        # An audit asks for the same outputs and references several times, and labelling is slow.
        self._observations = lru_cache(maxsize=3)(self._label)

    @cached_property
    def labeler(self) -> Labeler:
        return load_labeler(self.settings.labeler, self.settings.labeler_weights)

    def observations(self, texts: Sequence[str]) -> Bools:
        """Which of CheXpert's observations each text states, with a row for each text."""
        return self._observations(tuple(texts))

    def describe_labeler(self) -> dict[str, str]:
        return {
            "name": self.labeler.name,
            "version": self.labeler.version,
            "uncertain": self.settings.uncertain,
        }

    def _label(self, texts: Sequence[str]) -> Bools:
        return positives(self.labeler.label(texts), self.settings.uncertain)
