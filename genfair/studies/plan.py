"""A study file as the runs that it asks for, checked before any of them trains."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from genfair.config.audit import AuditSettings
from genfair.config.functions import result_name
from genfair.config.loading import QUALITY, flatten, load_recipe
from genfair.config.recipe import Recipe
from genfair.config.study import ArmSettings, StudySettings
from genfair.errors import InputError, suggest
from genfair.files import content_hash

# What arms must agree on: their examples, their steps, and their chances to pick a checkpoint.
_EQUAL = ("data.", "warmup.epochs", "training.epochs", "training.batch_size", "training.keep")
# It changes who is in the training rows, but not their number.
_MAY_DIFFER = "data.group_share"
_EQUAL_IF_BEST = (*_EQUAL, "training.validate_every")
# Keys of a recipe that the study sets, and the study's key for each.
_RESERVED = {"training.seed": "seeds", "data.fold": "folds", "audit": "audit"}
_NOT_IN_AUDIT = (
    "score",
    "prediction",
    "reference",
    "id",
    "examples",
    "fail_on",
    "floor",
    "shareable",
    "discover",
)

Fold = int | None
"""None in a study that keeps the table's own split."""


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    trials: tuple[Recipe, ...]
    """A recipe for each point of the tuning grid, before the fold and the seed are set."""
    folds: tuple[Fold, ...]
    seeds: tuple[int, ...]
    sweep: dict[str, Any] | None


@dataclass(frozen=True)
class Job:
    """One arm on one fold with one seed: it trains its trials, and scores the best."""

    arm: Arm
    fold: Fold
    seed: int

    @property
    def name(self) -> str:
        return f"{self.arm.name}/{'' if self.fold is None else f'fold{self.fold}-'}seed{self.seed}"


class StudyPlan:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = settings = StudySettings.read(path)
        self.base = self._recipe(settings.recipe, {}, "")
        self.folds: tuple[Fold, ...] = tuple(range(settings.folds.count)) if settings.folds else (None,)
        self.seeds = tuple(settings.seeds or [self.base.training.seed])
        self.grid = [dict(zip(settings.tune, each, strict=True)) for each in product(*settings.tune.values())]
        self.audit = self._audit()
        self.arms: dict[str, Arm] = {}
        for arm in (arm for name, each in settings.arms.items() for arm in self._expand(name, each)):
            if arm.name.casefold() in map(str.casefold, self.arms):
                raise self._error(f"two arms are named '{arm.name}'. Rename one, or drop the repeated value")
            self.arms[arm.name] = arm
        ranked_by = [name for arm in self.arms.values() for name in arm.trials[0].candidates.weights]
        inherited = [*self.base.audit.lower_is_better, *self.base.audit.named_margins]
        self.audit.require_measured([*self.audit.all_metrics, *map(result_name, ranked_by), *inherited])
        self._check_primary()
        self.baseline, self.treated = (
            self.arms[settings.primary.baseline],
            self.arms[settings.primary.treated],
        )
        self.data_path = Path(self.baseline.trials[0].data.path).expanduser()
        self._check_equal()
        self._check_group_labels()
        # The arms of one seed and fold share a warm start. Among them, the primary comparison comes first.
        runs = product(
            self.seeds, self.folds, dict.fromkeys([self.baseline, self.treated, *self.arms.values()])
        )
        self.jobs = [
            Job(arm, fold, seed) for seed, fold, arm in runs if fold in arm.folds and seed in arm.seeds
        ]

    def is_exploratory(self, arm: Arm) -> bool:
        return (arm.folds, arm.seeds) != (self.folds, self.seeds)

    def trials(self, job: Job) -> list[Recipe]:
        """The arm's recipes, with the job's seed and fold."""
        overrides: dict[str, Any] = {"training.seed": job.seed}
        if folds := self.settings.folds:
            overrides["data.fold"] = folds.model_dump(exclude_none=True) | {"index": job.fold}
        return [load_recipe(trial.model_dump(), overrides) for trial in job.arm.trials]

    def trial_names(self, job: Job) -> list[str]:
        """Each trial's run folder. It goes by its values, whatever its place in the grid."""
        return [job.name + "".join(f"-{_slug(value)}" for value in point.values()) for point in self.grid]

    def _error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message.rstrip('.')}{'' if message.endswith('?') else '.'}")

    def _recipe(self, name: str, overrides: Mapping[str, Any], arm: str) -> Recipe:
        beside = self.path.parent / name
        overrides = _dotted(self.settings.overrides) | _dotted(overrides)
        for key, (reserved, ours) in product(overrides, _RESERVED.items()):
            if f"{key}.".startswith(f"{reserved}."):
                raise self._error(f"'{key}' cannot be overridden in a study. Set the study's own '{ours}'")
        try:
            recipe = load_recipe(beside if beside.is_file() else name, overrides)
        except InputError as error:
            raise InputError(f"{self.path}{f', arm {arm!r}' if arm else ''}: {error}") from None
        # A direction that the study states holds for the ranking of candidates too.
        lower = set(map(result_name, recipe.candidates.weights)) & set(self.settings.audit.lower_is_better)
        if not lower:
            return recipe
        lower_is_better = sorted(lower.union(recipe.audit.lower_is_better))
        return load_recipe(recipe.model_dump(), {"audit.lower_is_better": lower_is_better})

    def _expand(self, name: str, arm: ArmSettings) -> Iterator[Arm]:
        own = _dotted(arm.overrides)
        if clash := sorted(self.settings.tune.keys() & {*own, *arm.sweep}):
            raise self._error(f"arm '{name}' sets '{clash[0]}', which 'tune' sets for all. Keep one of them")
        if arm.first_folds and not self.settings.folds:
            raise self._error(f"arm '{name}' has 'first_folds', but the study has no 'folds'. Add them")
        folds, seeds = self.folds[: arm.first_folds], self.seeds[: arm.first_seeds]
        for point in [{key: value} for key, values in arm.sweep.items() for value in values] or [{}]:
            full = "-".join([name, *map(_slug, point.values())])
            recipe = arm.recipe or self.settings.recipe
            trials = tuple(self._recipe(recipe, own | point | tuned, full) for tuned in self.grid)
            if len({trial.model_dump_json() for trial in trials}) < len(trials):
                raise self._error("'tune' has a value twice. Give each once")
            values = flatten(trials[0].model_dump(mode="json"))
            sweeps = [{"arm": name, "key": key, "value": values.get(key, point[key])} for key in point]
            yield Arm(full, trials, folds, seeds, sweeps[0] if sweeps else None)

    def _audit(self) -> AuditSettings:
        values = self.base.audit.model_dump() | self.settings.audit.model_dump(exclude_unset=True)
        values["lower_is_better"] = [*self.base.audit.lower_is_better, *self.settings.audit.lower_is_better]
        audit = AuditSettings.parse(values, f"{self.path}, audit")
        for key in _NOT_IN_AUDIT:
            if getattr(audit, key):
                raise self._error(
                    f"'audit.{key}' does not apply in a study. Leave it out, here and in the recipe, and "
                    "give it to genfair compare afterwards"
                )
        if not audit.by:
            raise self._error("there are no groups to compare. Name them, as in audit: {by: [sex]}")
        return audit

    def _check_primary(self) -> None:
        primary = self.settings.primary
        if len(self.arms) < 2 or primary.baseline == primary.treated:
            raise self._error("the primary comparison needs two arms. Name a baseline and another as treated")
        for key, name in (("baseline", primary.baseline), ("treated", primary.treated)):
            if name not in self.arms:
                raise self._error(f"'primary.{key}' is '{name}', which is no arm. {suggest(name, self.arms)}")
            if self.is_exploratory(self.arms[name]):
                raise self._error(f"the primary arm '{name}' needs every fold and seed. Drop its limit")
        if primary.metric not in (metrics := self.audit.all_metrics):
            advice = suggest(primary.metric, metrics)
            raise self._error(f"'primary.metric' is '{primary.metric}', which is not measured. {advice}")

    def _check_group_labels(self) -> None:
        """Left to its default, `objective.by` follows the recipe's audit, which the study's may replace."""
        for arm in self.arms.values():
            for trial in arm.trials:
                is_implied = trial.objective.sees_groups and not trial.objective.by
                if is_implied and trial.group_labels not in self.audit.by:
                    raise self._error(
                        f"arm '{arm.name}' would train on its recipe's groups, {trial.group_labels}, which "
                        f"the study does not compare. Name its groups, as in objective.by: {self.audit.by[0]}"
                    )

    def _check_equal(self) -> None:
        baseline = self.baseline
        if any(trial.data != baseline.trials[0].data for trial in baseline.trials):
            raise self._error("'tune' changes the data, so its trials could not be compared. Tune other keys")
        for arm in self.arms.values():
            for ours, theirs in zip(arm.trials, baseline.trials, strict=True):
                equal = _EQUAL if theirs.training.keep == "last" else _EQUAL_IF_BEST
                given, wanted = (flatten(each.model_dump(mode="json")) for each in (ours, theirs))
                for key in given | wanted:
                    is_held = key.startswith(equal) and not key.startswith(_MAY_DIFFER)
                    if is_held and not _agree(key, given.get(key), wanted.get(key)):
                        raise self._error(
                            f"'{key}' is {given.get(key)} in arm '{arm.name}', and {wanted.get(key)} in "
                            f"'{baseline.name}'. Arms need the same data and equal steps: set it once, under "
                            "the study's 'overrides'"
                        )


def _agree(key: str, given: Any, wanted: Any) -> bool:
    # An arm that falls back on the warm model would hide the harm that its method does.
    return bool(given == wanted) or (key == "training.keep" and "last" not in (given, wanted))


def _dotted(overrides: Mapping[str, Any], section: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones. An empty section stays, since `model.lora: {}` asks for an adapter."""
    dotted: dict[str, Any] = {}
    for key, value in overrides.items():
        is_section = isinstance(value, Mapping) and value and f"{section}{key}" != QUALITY
        dotted |= _dotted(value, f"{section}{key}.") if is_section else {f"{section}{key}": value}
    return dotted


def _slug(value: Any) -> str:
    text = str(value)
    return text if re.fullmatch(r"[\w.+-]{0,23}\w", text, re.ASCII) else content_hash(text)[:8]
