"""What a model must withstand: a list of priorities. docs/stress.md describes each key."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from genfair.config.functions import FunctionName, require_distinct, result_name
from genfair.config.loading import RECIPES, locate, parse_yaml
from genfair.config.perturbation import Labels, PerturbationSettings, one_or_several
from genfair.config.settings import Name, Settings
from genfair.errors import InputError, suggest

SPECIFICATIONS = RECIPES.parent / "eval" / "specs"

Compared = Literal["scores", "outputs", "findings", "decisions"]
# Each measure, with what it compares between the two sides of a pair.
MEASURES: dict[str, Compared] = {
    "finding_flips_per_case": "findings",
    "finding_flips_per_pair": "findings",
    "decision_flips_per_case": "decisions",
    "decision_flips_per_pair": "decisions",
    "yes_rate_change": "decisions",
    "mutual_information": "decisions",
    "score_drop": "scores",
    "output_change": "outputs",
}
_ONLY_FOR: dict[str, Compared] = dict.fromkeys(("metric", "score", "range"), "scores")
_ONLY_FOR |= dict.fromkeys(("decision", "positive"), "decisions")

SpecificationSource = str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Priority(Settings):
    name: Name
    perturbation: Annotated[tuple[PerturbationSettings, ...], BeforeValidator(one_or_several)] = ()
    variant: Labels = ()
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    where: dict[str, Labels] = Field(default_factory=dict)
    check_content: bool = True
    measure: str
    direction: Literal["any", "gained", "lost"] = "any"
    metric: FunctionName = "rougeL"
    score: Name | None = None
    range: tuple[float, float] = (0.0, 1.0)
    decision: Labels = ()
    positive: Labels = ()
    threshold: float
    expect: Literal["below", "above"] | None = None
    confidence: Annotated[float, Field(ge=0.8, le=0.9999)] = 0.95

    @property
    def compares(self) -> Compared:
        return MEASURES[self.measure]

    @property
    def needs_references(self) -> bool:
        return self.compares == "scores" and not self.score

    @property
    def needs_predictions(self) -> bool:
        return not self.score and not self.decision

    @property
    def score_name(self) -> str | None:
        """What results call the score that it compares, if it compares one."""
        return (self.score or result_name(self.metric)) if self.compares == "scores" else None

    @field_validator("measure")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in MEASURES:
            raise ValueError(f"has no choice '{name}'. {suggest(name, MEASURES)}")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = self.model_dump(exclude_defaults=True)
        if bool(self.perturbation) == bool(self.variant):
            raise ValueError("give either 'perturbation' or, for variants of your own, 'variant'")
        if self.variant and "repeats" in given:
            raise ValueError("'repeats' draws a perturbation again, and does not apply to 'variant'")
        foreign = [key for key in given if _ONLY_FOR.get(key, self.compares) != self.compares]
        if "direction" in given and "flips" not in self.measure:
            foreign.append("direction")
        if foreign:
            raise ValueError(f"'{foreign[0]}' does not apply to the measure {self.measure}. Leave it out")
        if self.score and "metric" in given:
            raise ValueError("give either 'metric' or 'score'")
        if self.range[0] >= self.range[1]:
            raise ValueError("'range' gives the lowest and the highest value of a score, as in [1, 5]")
        return self


class _SpecificationFile(Settings):
    format: Literal[1] = 1
    priorities: Annotated[list[Any], Field(min_length=1)]


class Specification(NamedTuple):
    name: str
    priorities: tuple[Priority, ...]
    path: Path | None = None

    def where(self, priority: Priority) -> str:
        return f"{self.name}, priority '{priority.name}'"


def built_in_specifications() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SPECIFICATIONS.glob("*.yaml"))}


def load_specification(source: SpecificationSource) -> Specification:
    """Load a specification from a path, a built-in name, or the mapping or list that its file would hold."""
    name, values, path = "The specification", source, None
    if isinstance(source, str | Path):
        name, path = str(source), locate(source, built_in_specifications(), "specification")
        values = parse_yaml(path.read_bytes(), name)
    if isinstance(values, list | tuple):
        values = {"priorities": list(values)}
    if not isinstance(values, Mapping):
        raise InputError(f"{name} holds no priorities. Write them as a list, under 'priorities:'.")
    priorities: dict[str, Priority] = {}
    for number, entry in enumerate(_SpecificationFile.parse(values, name).priorities, 1):
        origin = f"{name}, priority {number}"
        if not isinstance(entry, Mapping):
            raise InputError(f"{origin}: give it the keys name, perturbation, measure and threshold.")
        priority = Priority.parse(entry, origin)
        if priorities.setdefault(priority.name, priority) is not priority:
            raise InputError(f"{origin}: the name '{priority.name}' is taken. Give it its own.")
    require_distinct({each.metric for each in priorities.values() if each.needs_references})
    return Specification(name, tuple(priorities.values()), path)
