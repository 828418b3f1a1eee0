"""New groups for a column's values, from `--by`, as in `race:mimic` or `payer:Public=Medicare|Medicaid`."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache

from genfair.data.limits import MAX_LABEL_CHARACTERS
from genfair.data.spellings import means_unknown
from genfair.errors import InputError

Regrouping = Callable[[str], str | None]
"""From a value to its group, or to None if that is unknown."""

_RACES = ("White", "Black", "Asian", "Hispanic")


@cache
def race_of(text: str) -> str | None:
    """The group whose name starts `text`, as in `WHITE - RUSSIAN`, or else Other."""
    if means_unknown(text):
        return None
    return next((race for race in _RACES if text.strip().upper().startswith(race.upper())), "Other")


def parse_regrouping(rules: str) -> Regrouping | None:
    """None if `rules` are not of this kind. A value that no rule matches stays as it is."""
    if rules.strip().casefold() == "mimic":
        return race_of
    parts = [rule.partition("=") for rule in rules.split(",")]
    if not all(label.strip() and values.strip() for label, _, values in parts):
        return None
    if any(len(label) > MAX_LABEL_CHARACTERS for label, _, _ in parts):
        raise InputError(
            f"--by has a group's name of more than {MAX_LABEL_CHARACTERS} characters, which is the limit. "
            "Shorten it."
        )
    patterns = [
        (label.strip(), each.strip().casefold()) for label, _, values in parts for each in values.split("|")
    ]

    def regroup(value: str) -> str | None:
        if means_unknown(value):
            return None
        label = next((label for label, pattern in patterns if fnmatchcase(value.casefold(), pattern)), value)
        return None if means_unknown(label) else label

    return regroup
