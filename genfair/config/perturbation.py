"""A perturbation as a specification or a recipe names it. `genfair.perturbations` checks its options."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from genfair.config.settings import Name, Settings


def one_or_several(value: Any) -> Any:
    return () if value is None else value if isinstance(value, list | tuple) else [value]


def _as_labels(value: Any) -> Any:
    """A table's labels are text, though YAML reads 2 as a number."""
    return [str(one) if isinstance(one, int | float) else one for one in one_or_several(value)]


Labels = Annotated[tuple[Name, ...], BeforeValidator(_as_labels)]


class PerturbationSettings(Settings):
    """`typos`, or `{name: typos, rate: 0.1}`."""

    model_config = ConfigDict(extra="allow")

    name: Name

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class AugmentationSettings(PerturbationSettings):
    """Applied to each training example with this `probability`, afresh in each epoch."""

    probability: Annotated[float, Field(gt=0, le=1)] = 0.5


Augmentations = Annotated[tuple[AugmentationSettings, ...], BeforeValidator(one_or_several)]
