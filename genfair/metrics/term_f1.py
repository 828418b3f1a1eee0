"""F1 of lists of terms, such as codes or keywords, written as "fever; rash"."""

from collections.abc import Sequence

import numpy as np

from genfair.metrics.metric import Metric, Statistics, Texts


def _terms(text: str) -> set[str]:
    return {" ".join(term.split()) for term in text.casefold().split(";")} - {""}


def _f1(prediction: str, reference: str) -> float:
    found, stated = _terms(prediction), _terms(reference)
    return 2 * len(found & stated) / (len(found) + len(stated)) if found or stated else 1.0


def _statistics(texts: Texts, names: Sequence[str]) -> Statistics:
    return {"term_f1": np.array(list(map(_f1, texts.predictions, texts.references)))}


_DESCRIPTION = "The F1 of an output's set of terms against its reference's, both split at semicolons."
METRICS = [Metric("term_f1", "Term F1", _DESCRIPTION, _statistics)]
