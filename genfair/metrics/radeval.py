"""The metrics of the RadEval package, named as radeval:NAME, with a score for each row."""

import warnings
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module, metadata
from typing import Any

import numpy as np

from genfair.config.functions import RADEVAL
from genfair.errors import InputError, missing_package, suggest
from genfair.fairness import Scale
from genfair.metrics.metric import UNIT_SCALE, Metric, Statistics, Texts

_KNOWN = {
    "bleu": ("RadEval sentence BLEU-4", UNIT_SCALE),
    "rouge": ("RadEval ROUGE", UNIT_SCALE),
    "bertscore": ("RadEval rescaled BERTScore", Scale()),
    "radeval_bertscore": ("RadEval radiology BERTScore", Scale()),
    "f1chexbert": ("RadEval CheXbert accuracy", UNIT_SCALE),
    "f1radbert_ct": ("RadBERT-CT accuracy", UNIT_SCALE),
    "radgraph": ("RadGraph F1", UNIT_SCALE),
    "radgraph_radcliq": ("RadGraph F1 as in RadCliQ", UNIT_SCALE),
    "radcliq": ("RadCliQ-v1", Scale(lower_is_better=True, margin=0.05)),
    "ratescore": ("RaTEScore", UNIT_SCALE),
    "srrbert": ("SRR-BERT", UNIT_SCALE),
    "temporal": ("Temporal F1", UNIT_SCALE),
    "green": ("GREEN", UNIT_SCALE),
    "crimson": ("CRIMSON", Scale(range=(-1.0, 1.0), margin=0.04)),
}
_SEND_TEXT_AWAY = ("mammo_green", "radfact_ct")
# Of RadGraph's three scores, papers report this one, as RG-ER.
_USUAL_SCORE = {"radgraph": "radgraph_partial"}


def radeval_metric(name: str) -> Metric:
    """`name` holds a RadEval metric, or one of the several scores of one, such as radeval:radgraph_simple."""
    score = name.removeprefix(RADEVAL)
    if score.startswith(_SEND_TEXT_AWAY):
        raise InputError(
            f"The metric '{name}' would send patients' texts to an outside service. If that is allowed, "
            "call RadEval from a metric of your own."
        )
    metric = max((known for known in _KNOWN if score.startswith(known)), key=len, default=None)
    if metric is None:
        raise InputError(f"GenFair knows no RadEval metric '{score}'. {suggest(score, _KNOWN)}")
    try:
        version = metadata.version("radeval")
    except metadata.PackageNotFoundError:
        raise missing_package(f"The metric '{name}'", "radeval", install="'genfair[radeval]'") from None
    label, scale = _KNOWN[metric]
    return Metric(
        name,
        label if score == metric else f"{label} ({score})",
        f"The mean over examples of RadEval's {_USUAL_SCORE.get(score, score)}.",
        _evaluator(metric),
        scale=scale,
        identity=lambda tools: {"radeval": version},
        source=name,
    )


class _Evaluator:
    """One RadEval metric. Its model is loaded once, when it is first needed."""

    def __init__(self, metric: str) -> None:
        self.metric = metric
        self._references: list[str] = []

    @cached_property
    def _loaded(self) -> Any:
        try:
            with warnings.catch_warnings():  # RadEval would silence every warning of the program.
                return import_module("radeval").RadEval([self.metric], per_sample=True, show_progress=False)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
            raise InputError(
                f"RadEval cannot load '{self.metric}': {cause}. Its model must be downloaded or cached, and "
                "its packages installed: pip install 'genfair[radeval]'."
            ) from error

    def __call__(self, texts: Texts, names: Sequence[str]) -> Statistics:
        evaluate = self._loaded
        # RadCliQ caches its word weights by this list's id. While the last list lives, the next has another.
        self._references = list(texts.references)
        try:
            scores = evaluate(refs=self._references, hyps=list(texts.predictions))
        except Exception as error:  # Its own message may quote a patient's text.
            raise InputError(
                f"RadEval's '{self.metric}' raised {type(error).__name__} on these texts. Look for blank or "
                "very long ones, or run it yourself and name its column with --score."
            ) from error
        return {name: np.array(self._chosen(name, scores), dtype=np.float64) for name in names}

    def _chosen(self, name: str, scores: dict[str, Any]) -> Any:
        score = name.removeprefix(RADEVAL)
        if score == self.metric and len(scores) == 1:
            return next(iter(scores.values()))
        if (key := _USUAL_SCORE.get(score, score)) not in scores:
            choices = ", ".join(RADEVAL + each for each in scores)
            raise InputError(f"'{name}' is not one score of RadEval's. Name one of these: {choices}.")
        return scores[key]


_evaluator = cache(_Evaluator)
