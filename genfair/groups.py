"""Which rows are in which group: what tables produce, and what the statistics take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from genfair.errors import InputError


@dataclass(frozen=True, eq=False)
class Groups:
    """One attribute. `members[i, g]` says whether row i is in group g. A row in no group is unknown."""

    names: tuple[str, ...]
    members: NDArray[np.bool_]

    def __post_init__(self) -> None:
        if self.members.dtype != np.bool_ or self.members.shape[1:] != (len(self.names),):
            raise InputError("Group members must be a boolean matrix with a column for each name.")
        if len(set(self.names)) < len(self.names):
            raise InputError("The groups of one attribute need distinct names.")
