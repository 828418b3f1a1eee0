"""The settings of an audit: the shared flags, the Python keywords and a recipe's `audit:` section."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import BeforeValidator, Field, field_validator, model_validator

from genfair.config.settings import Settings
from genfair.errors import suggest

ROUGE_METRICS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
CHEXPERT_METRICS = ("chexpert_precision", "chexpert_recall", "chexpert_f1")
METRICS = (*ROUGE_METRICS, *CHEXPERT_METRICS, "bertscore")
DEFAULT_METRICS = ("rouge1", "rouge2", "rougeL", *CHEXPERT_METRICS)


def _as_list(value: Any) -> Any:
    """A single name stands for a list of one, and a name given twice counts once."""
    if value is None:
        return []
    if isinstance(value, str):
        return [value]
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return list(dict.fromkeys(value))
    return value


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Names = Annotated[list[str], BeforeValidator(_as_list)]
Location = Annotated[str | None, BeforeValidator(_as_text)]
Gate = Literal["gap", "not-equivalent"]


class AuditSettings(Settings):
    """What to measure, between which groups, and when to fail. docs/audit.md explains each key."""

    by: Names = Field(default_factory=list)
    cluster: str | None = None
    metric: Names = Field(default_factory=list)
    score: Names = Field(default_factory=list)
    labeler: Literal["rules", "chexbert"] = "rules"
    labeler_weights: Location = None
    uncertain: Literal["positive", "negative"] = "positive"
    bertscore_model: Location = None
    prediction: str | None = None
    reference: str | None = None
    id: str | None = None
    examples: Location = None
    adjust: Names = Field(default_factory=list)
    margin: float = Field(default=0.02, gt=0)
    alpha: float = Field(default=0.05, gt=0, le=0.5)
    min_group: int = Field(default=20, ge=2)
    resamples: int = Field(default=2000, ge=100, le=100_000)
    seed: int = Field(default=0, ge=0)
    fail_on: Annotated[list[Gate], BeforeValidator(_as_list)] = Field(default_factory=list)
    floor: dict[str, float] = Field(default_factory=dict)
    shareable: bool = False

    @property
    def text_metrics(self) -> list[str]:
        """The metrics to compute from text. With `score`, only those that were named."""
        return self.metric or ([] if self.score else list(DEFAULT_METRICS))

    @property
    def all_metrics(self) -> list[str]:
        return [*self.text_metrics, *self.score]

    @property
    def needs_labeler(self) -> bool:
        return "findings" in self.adjust or any(name in CHEXPERT_METRICS for name in self.text_metrics)

    def resolved(self, cluster: str | None) -> dict[str, Any]:
        """The settings as a result records them: with the metrics that ran and the cluster found."""
        return self.model_dump(mode="json") | {"metric": self.text_metrics, "cluster": cluster}

    @field_validator("metric")
    @classmethod
    def _known_metrics(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in METRICS:
                raise ValueError(
                    f"has no choice '{name}'. {suggest(name, METRICS)} For a column of numbers, use 'score'"
                )
        return names

    @field_validator("floor", mode="before")
    @classmethod
    def _read_floors(cls, value: Any) -> Any:
        entries = _as_list(value)
        if not isinstance(entries, list):
            return value
        floors = {}
        for entry in entries:
            name, _, number = str(entry).rpartition("=")
            try:
                floors[name.strip()] = float(number if name else "")
            except ValueError:
                raise ValueError(f"must read METRIC=VALUE, such as rougeL=0.3, not '{entry}'") from None
        return floors

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.score:
            if name in self.text_metrics:
                raise ValueError(f"'{name}' is given as both 'metric' and 'score'. Keep one")
        for name in self.floor:
            if name not in self.all_metrics:
                advice = suggest(name, self.all_metrics)
                raise ValueError(
                    f"'floor' names '{name}', which is not measured. {advice} Or add it as a metric"
                )
        if self.labeler_weights and self.labeler != "chexbert":
            raise ValueError("'labeler_weights' is for CheXbert. Set 'labeler' to chexbert, or leave it out")
        if self.resamples * self.alpha < 5:
            raise ValueError("'resamples' is too few for this 'alpha'. Give at least 5 / alpha")
        return self


class AuditOptions(TypedDict, total=False):
    """The keys of AuditSettings as Python keywords, for editors and type checkers."""

    by: str | Sequence[str]
    cluster: str | None
    metric: str | Sequence[str]
    score: str | Sequence[str]
    labeler: Literal["rules", "chexbert"]
    labeler_weights: str | os.PathLike[str] | None
    uncertain: Literal["positive", "negative"]
    bertscore_model: str | os.PathLike[str] | None
    prediction: str | None
    reference: str | None
    id: str | None
    examples: Any  # a path or a DataFrame
    adjust: str | Sequence[str]
    margin: float
    alpha: float
    min_group: int
    resamples: int
    seed: int
    fail_on: Gate | Sequence[Gate]
    floor: Mapping[str, float] | str | Sequence[str]
    shareable: bool
