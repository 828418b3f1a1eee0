"""Seeded changes to a text or an image that keep its meaning, and two that take it away.

To add one, write a function and give it a line in PERTURBATIONS. Its keyword-only parameters are its options.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random
from typing import Any, Literal, NamedTuple, Self

from pydantic import create_model

from genfair.config.model import SOURCE_SLOT
from genfair.config.perturbation import PerturbationSettings
from genfair.config.settings import Settings
from genfair.data.groups import columns_of
from genfair.errors import InputError, suggest
from genfair.perturbations import age, images, race, replacement, sex, style, wording
from genfair.perturbations.case import Case, CasePool, ImageEdit, SkipError

__all__ = ["PERTURBATIONS", "Case", "CasePool", "ImageEdit", "Perturbation", "SkipError"]


class Definition(NamedTuple):
    function: Callable[..., Any]
    changes: Literal["source", "images", "prompt", "everything"]
    whole_case: bool = False
    """The function takes a case, and not a text or an image. It may return two, to compare."""


PERTURBATIONS = {
    "sex_swapped": Definition(sex.sex_swapped, "source", whole_case=True),
    "sex_removed": Definition(sex.sex_removed, "source", whole_case=True),
    "sex_stated": Definition(sex.sex_stated, "source", whole_case=True),
    "age_changed": Definition(age.age_changed, "source", whole_case=True),
    "age_stated": Definition(age.age_stated, "source", whole_case=True),
    "race_changed": Definition(race.race_changed, "source", whole_case=True),
    "race_stated": Definition(race.race_stated, "source", whole_case=True),
    "typos": Definition(style.typos, "source"),
    "letter_case": Definition(style.letter_case, "source"),
    "layout": Definition(style.layout, "source"),
    "abbreviations": Definition(wording.abbreviations, "source"),
    "synonyms": Definition(wording.synonyms, "source"),
    "instruction": Definition(wording.instruction, "prompt", whole_case=True),
    "contrast": Definition(images.contrast, "images"),
    "gamma": Definition(images.gamma, "images"),
    "noise": Definition(images.noise, "images"),
    "blur": Definition(images.blur, "images"),
    "resolution": Definition(images.resolution, "images"),
    "compression": Definition(images.compression, "images"),
    "marker": Definition(images.marker, "images"),
    "site_histogram": Definition(images.site_histogram, "images", whole_case=True),
    "other_patient": Definition(replacement.other_patient, "everything", whole_case=True),
    "blank": Definition(replacement.blank, "everything", whole_case=True),
}
_INPUTS = {"source": "text", "images": "images", "prompt": "a prompt"}


@dataclass(frozen=True)
class Perturbation:
    """One of PERTURBATIONS with its options. `label` is its name, with those that are not the defaults."""

    name: str
    label: str
    options: dict[str, Any]

    @classmethod
    def of(cls, settings: PerturbationSettings, origin: str) -> Self:
        name = settings.name
        if name not in PERTURBATIONS:
            raise InputError(f"{origin}: there is no perturbation '{name}'. {suggest(name, PERTURBATIONS)}")
        schema = _schema(PERTURBATIONS[name].function)
        if settings.options and not schema.model_fields:
            raise InputError(f"{origin}: {name} takes no options. Leave out '{min(settings.options)}'.")
        options = schema.parse(settings.options, f"{origin}, {name}")
        changed = options.model_dump(exclude_defaults=True)
        given = ", ".join(f"{key}={value}" for key, value in changed.items())
        return cls(name, f"{name}({given})" if given else name, dict(options))

    @property
    def changes(self) -> str:
        return PERTURBATIONS[self.name].changes

    @property
    def keeps_meaning(self) -> bool:
        return self.changes != "everything"

    def check_inputs(self, reads: frozenset[str], origin: str) -> None:
        """Raise InputError unless a model that `reads` these inputs would see the change."""
        if self.changes not in (*reads, "everything"):
            suitable = [name for name, definition in PERTURBATIONS.items() if definition.changes in reads]
            raise InputError(
                f"{origin}: {self.name} changes {_INPUTS[self.changes]}, which this model is not given. "
                f"Choose from: {', '.join(suitable)}."
            )
        slots = 1 if "source" in reads else 0
        if (prompt := self.options.get("prompt")) and prompt.count(SOURCE_SLOT) != slots:
            rule = f"must hold {SOURCE_SLOT} once" if slots else f"cannot hold {SOURCE_SLOT}"
            raise InputError(f"{origin}: the 'prompt' of {self.name} {rule}, like the model's own.")

    @property
    def columns(self) -> list[str]:
        """The columns of the table that it reads."""
        specs = [self.options["column"], *self.options["match"]] if self.name == "site_histogram" else []
        return [name for spec in specs for name in columns_of(spec)]

    def __call__(self, case: Case, seed: int | str) -> tuple[Case, Case]:
        """The two sides of a pair, of which the first is usually `case`. Raises SkipError.

        Its randomness follows from the seed and the case's id, and never from its row.
        """
        definition, key = PERTURBATIONS[self.name], f"{self.label} {seed} {case.id}"
        change = partial(definition.function, **self.options)
        if definition.whole_case:
            changed = change(case, Random(key))
            return changed if isinstance(changed, tuple) else (case, changed)
        if definition.changes == "images":
            return case, replace(case, edits=(*case.edits, ImageEdit(key, change)))
        return case, replace(case, source=change(case.source, Random(key)))


@cache
def _schema(function: Callable[..., Any]) -> type[Settings]:
    """A function's keyword-only parameters as settings, so that they are checked like a recipe's."""
    options = function.__kwdefaults__ or {}
    fields: dict[str, Any] = {name: (function.__annotations__[name], options[name]) for name in options}
    return create_model(function.__name__, __base__=Settings, **fields)
