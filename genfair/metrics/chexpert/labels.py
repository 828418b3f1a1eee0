"""What a labeler returns, and how two reports' labels are compared."""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from genfair.errors import InputError

# In the order of the CheXpert labeler's CSV.
OBSERVATIONS = (
    "No Finding",
    "Enlarged Cardiomediastinum",
    "Cardiomegaly",
    "Lung Lesion",
    "Lung Opacity",
    "Edema",
    "Consolidation",
    "Pneumonia",
    "Atelectasis",
    "Pneumothorax",
    "Pleural Effusion",
    "Pleural Other",
    "Fracture",
    "Support Devices",
)
FIVE = ("Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion")

POSITIVE, NEGATIVE, UNCERTAIN = 1.0, 0.0, -1.0


class Labeler(Protocol):
    name: str
    version: str  # Changes whenever the output could.

    def label(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """A row a text and a column an observation: 1, 0, -1 (uncertain) or NaN (not mentioned)."""


def label_once(
    texts: Sequence[str], label_distinct: Callable[[list[str]], NDArray[np.float64]]
) -> NDArray[np.float64]:
    """Label each distinct text once. A blank text states nothing, not even No Finding."""
    rows = {text: row for row, text in enumerate(text for text in dict.fromkeys(texts) if text.strip())}
    labels = np.full((len(rows) + 1, len(OBSERVATIONS)), np.nan)
    if rows:
        labels[:-1] = label_distinct(list(rows))
    return labels[[rows.get(text, -1) for text in texts]]


def positives(labels: NDArray[np.float64], uncertain: Literal["positive", "negative"]) -> NDArray[np.bool_]:
    """Which observations count as present.

    As in published clinical F1, each column is mapped alone, and No Finding stays as the labeler gave it.
    So with `uncertain="negative"`, "possible pneumonia" has no positive observation: it is not normal either.
    """
    if uncertain not in ("positive", "negative"):
        raise InputError(f"Uncertain labels count as 'positive' or 'negative', not '{uncertain}'.")
    return np.isin(labels, [POSITIVE, UNCERTAIN] if uncertain == "positive" else [POSITIVE])


def example_f1(predicted: NDArray[np.bool_], reference: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each row's F1 over the observations, No Finding included. With no positive on either side it is 1."""
    total = predicted.sum(axis=1) + reference.sum(axis=1)
    return np.where(total > 0, 2 * (predicted & reference).sum(axis=1) / np.maximum(total, 1), 1.0)
