"""The training loop, for the warm-up and for every objective."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import torch

from genfair.config.recipe import ObjectiveSettings, TrainingSettings
from genfair.errors import InputError
from genfair.models.protocol import TextGenerator
from genfair.progress import log, progress
from genfair.training.checkpoints import Checkpoints, Record, best_step
from genfair.training.optimizers import build_optimizer, schedule
from genfair.training.prefetch import one_ahead
from genfair.training.ranks import Ranks
from genfair.training.seeds import derive_seed, shuffled
from genfair.training.step import Example, Step


@dataclass(frozen=True)
class Plan:
    stage: str
    objective: ObjectiveSettings
    training: TrainingSettings
    checkpoints: Path
    # Returns the model's mean scores on the validation split, `quality` among them.
    validate: Callable[[], dict[str, float]] | None = None


def batches(examples: Sequence[Example], settings: TrainingSettings, stage: str) -> Iterator[list[Example]]:
    ids, size = [example.id for example in examples], settings.batch_size
    for epoch in range(settings.epochs):
        order = shuffled(ids, settings.seed, stage, epoch)
        for first in range(0, len(order), size):
            yield [examples[position] for position in order[first : first + size]]


class Loop:
    """Trains `model` in place. `records` holds a record for each step taken, in this process or before."""

    def __init__(self, model: TextGenerator, examples: Sequence[Example], plan: Plan, ranks: Ranks) -> None:
        self._model, self._examples, self._plan, self._ranks = model, examples, plan, ranks
        self._settings = plan.training
        self._steps_an_epoch = math.ceil(len(examples) / plan.training.batch_size)
        self._steps = self._steps_an_epoch * plan.training.epochs
        if plan.training.gradient_checkpointing:
            model.recompute_layers()
        self._trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = build_optimizer(model, plan.training)
        self._checkpoints = Checkpoints(plan.checkpoints, model, optimizer)
        self.records = self._checkpoints.resume()
        wrapped, self._optimizer = ranks.accelerator.prepare(model, optimizer)
        self._accumulate = Step(wrapped, ranks, plan.objective, plan.training)

    @property
    def kept_step(self) -> int:
        return best_step(self.records) if self._settings.keep == "best" else self._steps

    def run(self, on_step: Callable[[Record], None]) -> None:
        """Take the remaining steps, and leave the model with the weights that `keep` chooses."""
        done = len(self.records)
        if done:
            log.info("%s: resuming after step %d of %d", self._plan.stage, done, self._steps)
        with progress(self._plan.stage, self._steps, done) as advance:
            remaining = islice(
                enumerate(batches(self._examples, self._settings, self._plan.stage), 1), done, None
            )
            for step, batch in one_ahead(starmap(self._fetch, remaining)):
                record = self._take_step(step, batch)
                self.records.append(record)
                if step % (self._settings.validate_every or self._steps_an_epoch) == 0 or step == self._steps:
                    self._validate(record)
                on_step(record)
                if step % self._settings.checkpoint_every == 0 and step < self._steps:
                    self._check_weights(step)
                    self._ranks.on_main(lambda: self._checkpoints.save(self.records))
                advance(1)
        if self.kept_step < self._steps:
            self._checkpoints.load_best(self.kept_step)
        self._check_weights(self._steps)
        self._ranks.accelerator.free_memory()

    def _fetch(self, step: int, batch: list[Example]) -> tuple[int, list[Example]]:
        parts = self._settings.seed, self._plan.stage, "augment", (step - 1) // self._steps_an_epoch
        return step, [replace(one, source=one.source.fetch(derive_seed(*parts, one.id))) for one in batch]

    def _take_step(self, step: int, batch: list[Example]) -> Record:
        started, settings = time.perf_counter(), self._settings
        torch.manual_seed(derive_seed(settings.seed, self._plan.stage, "dropout", step, self._ranks.index))
        outcome = self._accumulate(batch)
        if not math.isfinite(outcome.loss):
            raise self._diverged("loss", step)
        limit = settings.max_grad_norm or math.inf
        grad_norm = self._ranks.accelerator.clip_grad_norm_(self._trained, limit).item()
        if not math.isfinite(grad_norm):
            raise self._diverged("gradient", step)
        if settings.max_grad_value:
            self._ranks.accelerator.clip_grad_value_(self._trained, settings.max_grad_value)
        share = schedule(settings, step, self._steps)
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * share
        self._optimizer.step()
        self._optimizer.zero_grad()
        record: dict[str, Any] = {"stage": self._plan.stage, "step": step}
        record["epoch"] = math.ceil(step / self._steps_an_epoch)
        record |= asdict(outcome) | {"learning_rate": settings.learning_rate * share, "grad_norm": grad_norm}
        return record | {"seconds": time.perf_counter() - started}

    def _validate(self, record: Record) -> None:
        if self._plan.validate is None:
            return
        step = record["step"]
        self._check_weights(step)
        record["validation"] = scores = self._plan.validate()
        summary = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        log.info("%s: validation at step %d: %s", self._plan.stage, step, summary)
        if self._settings.keep == "best" and self.kept_step == step < self._steps:
            self._ranks.on_main(lambda: self._checkpoints.save_best(step))

    def _check_weights(self, step: int) -> None:
        if not all(parameter.isfinite().all() for parameter in self._trained):
            raise self._diverged("update", step)

    def _diverged(self, what: str, step: int) -> InputError:
        latest = self._checkpoints.latest
        kept = f"The last checkpoint, {latest}, is intact" if latest else "No checkpoint had been saved yet"
        return InputError(
            f"The {what} is not finite at step {step} of the {self._plan.stage} stage, so training stopped. "
            f"{kept}. Lower the learning rate, and use a new --out."
        )
