"""BERTScore F1, as the `bert-score` package gives it by default: no IDF weights and no rescaling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from genfair.errors import InputError
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.tools import Tools
from genfair.progress import progress

DEFAULT_MODEL = "roberta-large"

# The layer that bert-score's authors chose for each model.
LAYERS = {
    "FacebookAI/roberta-large": 17,
    "FacebookAI/roberta-large-mnli": 19,
    "FacebookAI/roberta-base": 10,
    "FacebookAI/xlm-roberta-base": 9,
    "FacebookAI/xlm-roberta-large": 17,
    "allenai/scibert_scivocab_cased": 9,
    "allenai/scibert_scivocab_uncased": 8,
    "distilbert/distilbert-base-multilingual-cased": 5,
    "distilbert/distilbert-base-uncased": 5,
    "distilbert/distilroberta-base": 5,
    "google-bert/bert-base-chinese": 8,
    "google-bert/bert-base-multilingual-cased": 9,
    "google-bert/bert-base-uncased": 9,
    "google-bert/bert-large-uncased": 18,
    "microsoft/deberta-large-mnli": 18,
    "microsoft/deberta-xlarge-mnli": 40,
}

# Only this many pairs' embeddings are held at once.
CHUNK_PAIRS = 256


def bert_scores(
    predictions: Sequence[str], references: Sequence[str], model: str = DEFAULT_MODEL
) -> NDArray[np.float64]:
    """Each prediction's F1 against its reference, or 0 if either is blank.

    `model` is a name in `LAYERS`, with or without its owner, or any encoder and its layer: `models/bert:9`.
    """
    name, layer = model_and_layer(model)
    from genfair.metrics.token_matcher import TokenMatcher  # Imports torch.

    matcher = TokenMatcher(name, layer)
    pairs = list(zip(predictions, references, strict=True))
    # Sorting brings the pairs that share a reference into one chunk, where it is embedded once.
    distinct = sorted(set(pairs), key=lambda pair: (len(pair[1]), pair[1], pair[0]))
    scores: dict[tuple[str, str], float] = {}
    with progress("BERTScore", len(distinct)) as advance:
        for start in range(0, len(distinct), CHUNK_PAIRS):
            chunk = distinct[start : start + CHUNK_PAIRS]
            scores.update(zip(chunk, matcher.f1(chunk), strict=True))
            advance(len(chunk))
    return np.array([scores[pair] for pair in pairs], dtype=np.float64)


def _model(tools: Tools) -> str:
    return tools.settings.bertscore_model or DEFAULT_MODEL


def _statistics(texts: Texts, names: Sequence[str]) -> Statistics:
    return {"bertscore": bert_scores(texts.predictions, texts.references, _model(texts.tools))}


_DESCRIPTION = "The F1 of tokens matched by their embeddings, with no rescaling."
METRICS = [Metric("bertscore", "BERTScore", _DESCRIPTION, _statistics, identity=_model)]


def model_and_layer(model: str) -> tuple[str, int]:
    name, _, layer = model.rpartition(":")
    if name and layer.isdecimal():
        return _hub_name(name), int(layer)
    name = _hub_name(model)
    if name not in LAYERS:
        raise InputError(
            f"BERTScore has no standard layer for '{model}'. Give one, as in --bertscore-model {model}:9, "
            f"or choose from: {', '.join(LAYERS)}."
        )
    return name, LAYERS[name]


def _hub_name(name: str) -> str:
    return next((known for known in LAYERS if known.partition("/")[2] == name), name)
