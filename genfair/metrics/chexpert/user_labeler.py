"""A user's function as a labeler, with what it returns checked."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from genfair.metrics.chexpert.labels import NEGATIVE, OBSERVATIONS, POSITIVE, UNCERTAIN, label_once
from genfair.metrics.user_code import UserFunction

_REMEDY = (
    "Return a row for each text: a dict by CheXpert's observations, such as {'Edema': 1}, or 14 numbers in "
    "their order. A label is 1, 0, -1 (uncertain) or NaN."
)


class UserLabeler:
    def __init__(self, user: UserFunction) -> None:
        self._user, self.name, self.version = user, user.source, user.sha256

    def label(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return label_once(texts, self._label_distinct)

    def _label_distinct(self, texts: list[str]) -> NDArray[np.float64]:
        returned = self._user(list(texts))
        try:
            frame = pd.DataFrame(returned).astype(np.float64)
        except (ValueError, TypeError):
            raise self._user.error(f"returned no table of numbers. {_REMEDY}") from None
        if frame.columns.equals(pd.RangeIndex(len(OBSERVATIONS))):
            frame.columns = pd.Index(OBSERVATIONS)
        if len(frame) != len(texts):
            raise self._user.error(f"returned {len(frame):,} rows for {len(texts):,} texts. {_REMEDY}")
        if not frame.columns.isin(OBSERVATIONS).all():
            raise self._user.error(f"returned columns that are not CheXpert's observations. {_REMEDY}")
        if not frame.fillna(NEGATIVE).isin([POSITIVE, NEGATIVE, UNCERTAIN]).all(axis=None):
            raise self._user.error(f"returned a number that is no label. {_REMEDY}")
        return frame.reindex(columns=OBSERVATIONS).to_numpy(np.float64)
