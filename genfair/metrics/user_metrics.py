"""A user's function as a metric, with what it returns checked."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from genfair.fairness import Scale
from genfair.fairness.inputs import LARGEST_SCORE, Floats
from genfair.metrics.metric import Metric, Statistics, Texts
from genfair.metrics.user_code import UserFunction


def user_metric(user: UserFunction) -> Metric:
    """The function may state `lower_is_better`, `range` and `margin` as attributes of its own."""

    def statistics(texts: Texts, names: Sequence[str]) -> Statistics:
        returned = user(list(texts.predictions), list(texts.references))
        return {user.name: as_scores(returned, len(texts.predictions), user)}

    stated = {key: getattr(user.function, key) for key in vars(Scale()) if hasattr(user.function, key)}
    try:
        scale = TypeAdapter(Scale).validate_python(stated)
    except ValidationError:
        raise user.error(
            "needs a lower_is_better of True or False, a range such as (0, 1) and a margin above 0."
        ) from None
    return Metric(
        user.name,
        user.name,
        f"The mean over examples of your function {user.name}.",
        statistics,
        scale=scale,
        identity=lambda tools: {"sha256": user.sha256},
        source=user.source,
    )


def as_scores(returned: Any, rows: int, user: UserFunction) -> Floats:
    """A list, an array, a tensor or a Series as numbers. None and NaN are rows without a score."""
    remedy = "Return a list with one number for each prediction, or NaN where it has no score."
    values = returned.tolist() if hasattr(returned, "tolist") else returned
    if not isinstance(values, list | tuple):
        raise user.error(f"returned a single {type(values).__name__} for {rows:,} predictions. {remedy}")
    if len(values) != rows:
        raise user.error(f"returned {len(values):,} values for {rows:,} predictions. {remedy}")
    scores = np.full(rows, np.nan)
    for row, value in enumerate(values):
        number = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(number, Real | None):
            raise user.error(f"returned a {type(number).__name__}, not a number, for row {row + 1}. {remedy}")
        scores[row] = np.nan if number is None else float(number)
    if (huge := np.flatnonzero(np.abs(scores) > LARGEST_SCORE)).size:
        raise user.error(f"returned an infinite or huge number for row {huge[0] + 1}. {remedy}")
    return scores
