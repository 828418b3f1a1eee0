"""The keys of a study file. docs/studies.md describes each."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from genfair.config.audit import AuditSettings
from genfair.config.functions import result_name
from genfair.config.loading import read_yaml
from genfair.config.settings import Name, Settings
from genfair.errors import InputError

# It names folders, on any system.
ARM_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.+-]{0,78}[A-Za-z0-9_+-])?")


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


Overrides = Annotated[dict[Name, Any], BeforeValidator(_or_empty)]
Grid = Annotated[dict[Name, Annotated[list[Any], Field(min_length=1)]], BeforeValidator(_or_empty)]


class ArmSettings(Settings):
    recipe: Name | None = None
    overrides: Overrides = Field(default_factory=dict)
    sweep: Grid = Field(default_factory=dict)
    first_folds: PositiveInt | None = None
    first_seeds: PositiveInt | None = None

    @field_validator("sweep")
    @classmethod
    def _one_key(cls, sweep: dict[str, list[Any]]) -> dict[str, list[Any]]:
        if len(sweep) > 1:
            raise ValueError("takes one key. Give each sweep an arm of its own")
        return sweep


class FoldsSettings(Settings):
    count: Annotated[int, Field(ge=2, le=100)]
    validation_share: Annotated[float, Field(gt=0, le=0.5)] | None = None


class PrimarySettings(Settings):
    baseline: Name
    treated: Name
    attribute: Name
    metric: Annotated[Name, AfterValidator(result_name)]


class StudySettings(Settings):
    format: Literal[1] = 1
    recipe: Name
    overrides: Overrides = Field(default_factory=dict)
    arms: dict[str, ArmSettings]
    primary: PrimarySettings
    seeds: Annotated[list[Annotated[int, Field(ge=0, strict=True)]], Field(min_length=1)] | None = None
    folds: FoldsSettings | None = None
    tune: Grid = Field(default_factory=dict)
    audit: AuditSettings = AuditSettings()

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name a study's YAML file.")
        values = read_yaml(path, "study", "recipe:, arms: and primary:")
        if isinstance(arms := values.get("arms"), dict):
            for name, arm in arms.items():
                _check_arm(name, arm, str(path))
        return cls.parse(values, str(path))

    @field_validator("folds", mode="before")
    @classmethod
    def _count_alone(cls, folds: Any) -> Any:
        return {"count": folds} if isinstance(folds, int | float | str) else folds

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.seeds and len(set(self.seeds)) < len(self.seeds):
            raise ValueError("'seeds' has a seed twice, which would understate luck. Give each once")
        return self


def _check_arm(name: Any, arm: Any, origin: str) -> None:
    """Arms go by the user's names, so each is checked alone, where the nearest known key can be found."""
    if not isinstance(name, str) or not ARM_NAME.fullmatch(name):
        raise InputError(
            f"{origin}: '{name}' cannot name an arm. Use up to 80 letters, digits, _, - and dots, "
            "and quote a name that reads as a number or a truth value."
        )
    if not isinstance(arm, dict | None):
        raise InputError(f"{origin}: 'arms.{name}' must be a section of keys, such as overrides: or sweep:.")
    if dotted := [key for key in arm or () if "." in str(key)]:
        raise InputError(f"{origin}, arm '{name}': '{dotted[0]}' is a recipe's key. Put it under overrides:.")
    ArmSettings.parse(arm or {}, f"{origin}, arm '{name}'")
