"""How good a text is against its reference: what ranks candidates, and what chooses a checkpoint."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genfair.config.recipe import CandidateSettings
from genfair.metrics.chexpert import example_f1, load_labeler, positives
from genfair.metrics.rouge import rouge_scores

_ROUGE_KINDS = ("rouge1", "rouge2", "rougeL")


class Quality:
    def __init__(self, settings: CandidateSettings) -> None:
        self._settings = settings
        weighs_findings = settings.chexpert_weight > 0
        # Where quality does not weigh findings, the labeler loads only if they are asked for.
        self._load_labeler = cache(partial(load_labeler, settings.labeler, settings.labeler_weights))
        self._labeler = self._load_labeler() if weighs_findings else None

    def findings(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        return positives(self._load_labeler().label(texts), self._settings.uncertain)

    @property
    def identity(self) -> dict[str, Any]:
        """All that the scores depend on."""
        identity = self._settings.model_dump(include={"rouge_weight", "chexpert_weight"})
        return identity | ({"labeler": self.findings_identity} if self._labeler else {})

    @property
    def findings_identity(self) -> list[str]:
        labeler = self._load_labeler()
        return [labeler.name, labeler.version, self._settings.uncertain]

    def __call__(self, texts: Sequence[str], references: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        """Each text's `quality`, and the scores that it is made of."""
        settings = self._settings
        scores = rouge_scores(texts, references, _ROUGE_KINDS)
        quality = settings.rouge_weight * np.mean(list(scores.values()), axis=0)
        if self._labeler:
            scores["chexpert_example_f1"] = example_f1(self.findings(texts), self.findings(references))
            quality += settings.chexpert_weight * scores["chexpert_example_f1"]
        # Equal qualities must compare equal, in whatever order their parts were summed.
        return {"quality": quality.round(12), **scores}
