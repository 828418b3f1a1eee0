"""A rule labeler for the 14 observations."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from genfair.files import file_hash
from genfair.metrics.chexpert.labels import OBSERVATIONS, label_once

_MENTIONS = (
    "widened mediastinum", "cardiomegaly|heart is enlarged", "nodule|mass", "opacit|infiltrate", "edema",
    "consolidation", "pneumonia", "atelecta", "pneumothora", "effusion", "pleural thickening", "fracture",
    "tube|catheter|pacemaker",
)  # fmt: skip


class RuleLabeler:
    name = "rules"
    version = file_hash(Path(__file__))[:16]

    def label(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return label_once(texts, lambda distinct: np.array([_read(text) for text in distinct]))


def _read(text: str) -> NDArray[np.float64]:
    labels = np.full(len(OBSERVATIONS), np.nan)
    for sentence in text.lower().split("."):
        for column, pattern in enumerate(_MENTIONS, 1):
            if (found := re.search(pattern, sentence)) and labels[column] != 1:
                before = sentence[: found.start()]
                hedged = re.search(r"\b(may|possible)\b", before)
                labels[column] = 0 if re.search(r"\b(no|without)\b", before) else -1 if hedged else 1
    if not (np.abs(labels[1:-1]) == 1).any():
        labels[0] = 1
    return labels
