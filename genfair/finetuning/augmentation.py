"""A recipe's `training.augment`: perturbed sources, drawn afresh in each epoch."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from random import Random

from genfair.config.recipe import Recipe
from genfair.data.tables import Table, table_hash
from genfair.errors import InputError
from genfair.models import find_checkpoint, trains_on_images
from genfair.models.cases import CaseEncoder, inputs_read
from genfair.models.protocol import Encoded, LoadOptions, Predictor
from genfair.perturbations import Case, CasePool, Perturbation, SkipError

_ORIGIN = "training.augment"


@dataclass(frozen=True)
class _LazySource(Encoded):
    """Stands for a source until a step fetches it, with a seed from the run's, the epoch and the id."""

    draw: Callable[[int | None], Encoded] = field(kw_only=True, compare=False)
    expected_size: int = field(kw_only=True)

    @property
    def size(self) -> int:
        return self.expected_size

    def fetch(self, seed: int | None = None) -> Encoded:  # type: ignore[override]
        return self.draw(seed).fetch(seed)


class Augmentation:
    """Checked when it is made, which is before any model loads. `key` is what it reads beyond the inputs."""

    def __init__(self, recipe: Recipe, rows: Table) -> None:
        self._recipe, self._rows = recipe, rows
        self._steps = [(Perturbation.of(step, _ORIGIN), step.probability) for step in recipe.training.augment]
        self._reads: frozenset[str] = frozenset()
        if self._steps:
            checkpoint = find_checkpoint(recipe.model)
            self._reads = inputs_read(checkpoint, trains_on_images(checkpoint, rows))
        self.key: list[str] = []
        for perturbation, _ in self._steps:
            if not perturbation.keeps_meaning:
                raise InputError(
                    f"{_ORIGIN}: {perturbation.name} would teach the model to ignore its input. Leave it out."
                )
            perturbation.check_inputs(self._reads, _ORIGIN)
            remedy = f"{_ORIGIN} reads it for {perturbation.name}."
            if columns := [rows.require(name, remedy) for name in perturbation.columns]:
                self.key.append(table_hash(rows, ("id", *columns)))

    def sources(
        self, model: Predictor, load_options: LoadOptions, plain: Mapping[str, Encoded]
    ) -> dict[str, Encoded]:
        """`plain`, with each source drawn anew whenever it is fetched for a step."""
        if not self._steps:
            return dict(plain)
        encode = CaseEncoder(model, self._recipe.model, load_options)

        def draw(case: Case, seed: int | None) -> Encoded:
            changed = case if seed is None else self.perturbed(case, seed)
            return plain[case.id] if changed == case else encode([changed])[0]

        cases = CasePool(self._rows, self._reads, encode.prompt).cases
        for perturbation, _ in self._steps:
            if all(_changed(perturbation, case, 0, Random(0)) == case for case in cases):
                raise InputError(
                    f"{_ORIGIN}: {perturbation.name} changes none of the {len(cases):,} training examples, "
                    "or none without its reference. Leave it out, or choose another, and use a new --out."
                )
        pairs = ((case, plain[case.id]) for case in cases)
        return {
            case.id: _LazySource(one.tokens, one.truncated, draw=partial(draw, case), expected_size=one.size)
            for case, one in pairs
        }

    def perturbed(self, case: Case, seed: int) -> Case:
        rng = Random(f"{seed} augment")
        for perturbation, probability in self._steps:
            if rng.random() < probability:
                case = _changed(perturbation, case, seed, rng)
        return case


def _changed(perturbation: Perturbation, case: Case, seed: int, rng: Random) -> Case:
    with suppress(SkipError):
        changed = rng.choice([side for side in perturbation(case, seed) if side is not case])
        # The reference and the candidates stay, so they must still be true of the source.
        if changed.reference == case.reference:
            return changed
    return case
