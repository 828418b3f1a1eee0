"""A whole training step, with clipping and the optimizer, in GenFair's form and in the plain ones."""

from collections.abc import Callable
from typing import Any

from eval.benchmarks.agreement import backward_plainly
from genfair.config.recipe import Recipe
from genfair.distributed.engine import Engine
from genfair.distributed.ranks import Ranks
from genfair.training.objectives import build_objective
from genfair.training.optimizers import build_optimizer, set_learning_rates
from genfair.training.runner import PassRunner
from genfair.training.step import Example, Step
from testbed.batched_forms import brio_loss, padded_cross_entropy

Form = Callable[[list[Example]], Any]


class StepForms:
    def __init__(self, model: Any, recipe: Recipe, ranks: Ranks) -> None:
        self._model, self._recipe, self._ranks = model, recipe, ranks
        self._engine = Engine(model, build_optimizer(model, recipe.training), recipe.training, ranks)
        # At a rate of zero the arithmetic is the same, and every form meets the same weights.
        set_learning_rates(self._engine.optimizer, 0.0)

    def tuned(self, method: str, micro_batch_size: int | None = None) -> Form:
        training, objective = (
            self._recipe.training,
            self._recipe.objective.model_copy(update={"method": method}),
        )
        training = training.model_copy(
            update={"micro_batch_size": micro_batch_size or training.micro_batch_size}
        )
        engine = Engine(self._model, self._engine.optimizer, training, self._ranks)
        step = Step(PassRunner(engine), build_objective(objective, training, {}), objective)
        return lambda batch: (step(batch), engine.step())

    def plain_pass(self, name: str) -> Form:
        """The forward and backward pass of `brio` or `padded_ce` on one micro-batch."""
        model, objective, smoothing = (
            self._model,
            self._recipe.objective,
            self._recipe.training.label_smoothing,
        )

        def run(batch: list[Example]) -> None:
            model.train()
            with self._ranks.autocast():
                if name == "brio":
                    loss = brio_loss(model, batch, objective, smoothing)
                else:
                    loss = padded_cross_entropy(model, batch, smoothing)
            backward_plainly(model, loss)

        return run

    def plain(self, name: str, size: int) -> Form:
        """A step in micro-batches of `size`. As in the paper's code, it selects within each."""
        run = self.plain_pass(name)

        def step(batch: list[Example]) -> None:
            for first in range(0, len(batch), size):
                run(batch[first : first + size])
            self._engine.step()

        return step
