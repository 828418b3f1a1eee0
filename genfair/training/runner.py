"""Runs a step's passes over the ranks. A pass that runs out of memory is halved, and the step goes on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor

from genfair.devices import fits_in_memory
from genfair.distributed.engine import Engine
from genfair.distributed.faults import RERUN_WITH_SETTING
from genfair.errors import InputError
from genfair.files import read_json, write_json
from genfair.models.packing import to_device
from genfair.models.protocol import TargetScores
from genfair.training.optimizers import training_state_bytes
from genfair.training.passes import Pass, PassPlanner, Piece, shard

# Terms that cancel leave rounding error. Below this share of an example's steepest slope, a slope is zero.
_NEGLIGIBLE = 1e-12

Position = tuple[int, int]
"""An example's index in its batch, and a target's index in that example. Target 0 is the reference."""


class PassRunner:
    """Every rank makes the same calls, and gets a value for every target.

    A reference's value is its cross-entropy, and a candidate's is its log-probability. `limit_file` carries
    a smaller size of pass to the next run, where this one cannot go on with it.
    """

    def __init__(self, engine: Engine, limit_file: Path | None = None) -> None:
        self._engine, self._ranks, self._settings = engine, engine.ranks, engine.settings
        reserved = training_state_bytes(engine.model, engine.settings)
        room = self._ranks.room(reserved // self._ranks.count if self._ranks.zero else reserved)
        self._planner, self._limit_file = PassPlanner(engine.model, engine.settings, room), limit_file
        if limit_file and limit_file.is_file():
            self._planner.limit = min(read_json(limit_file)["bytes"], room)
        # Small passes pay only on a CPU, and only if each has few gradients to add up.
        is_suitable = self._ranks.mode == "single" and self._ranks.device.type == "cpu"
        is_allowed = self._settings.micro_batch_size == "auto" and not self._settings.gradient_checkpointing
        self._keeps_graphs = is_suitable and is_allowed and engine.model.adapter_base is not None
        self._graphs: dict[int, Tensor] = {}

    def score(self, pieces: Sequence[Piece]) -> dict[Position, float]:
        """The values with dropout off."""
        self._graphs = self._score_with_graphs(pieces) if self._keeps_graphs else {}
        kept = {(row, j): value for row, own in self._graphs.items() for j, value in enumerate(own.tolist())}
        self._engine.wrapped.eval()
        # Within one autocast, the passes share their casts of the weights.
        with torch.no_grad(), self._ranks.autocast():
            return kept | self._run([piece for piece in pieces if piece.example not in self._graphs], None)

    def learn(self, pieces: Sequence[Piece], slopes: Sequence[Sequence[float]]) -> dict[int, float]:
        """Back-propagate the sum of `slopes[example][target]` times value, with dropout on.

        Returns each example's cross-entropy in that pass.
        """
        graphs = {
            piece.example: self._graphs[piece.example] for piece in pieces if piece.example in self._graphs
        }
        self._graphs, active_pieces = {}, []
        active_slopes: dict[Position, float] = {}
        for piece in (piece for piece in pieces if piece.example not in graphs):
            own = slopes[piece.example]
            threshold = _NEGLIGIBLE * max(map(abs, own[1:]), default=0)
            active = [0, *(target for target in range(1, len(own)) if abs(own[target]) > threshold)]
            active_pieces.append(replace(piece, targets=[piece.targets[target] for target in active]))
            active_slopes |= {(piece.example, place): own[target] for place, target in enumerate(active)}
        self._engine.wrapped.train()
        found = self._run(active_pieces, active_slopes)
        for example, values in graphs.items():
            self._engine.backward(values @ values.new_tensor(slopes[example][: len(values)]))
            found[example, 0] = values[0].item()
        return {piece.example: found[piece.example, 0] for piece in pieces}

    def _score_with_graphs(self, pieces: Sequence[Piece]) -> dict[int, Tensor]:
        """Without dropout, scoring is the learning pass's forward half. So keep it, for as many as fit.

        Each example takes a pass of its own, since only the selected ones are back-propagated.
        """
        graphs: dict[int, Tensor] = {}

        def keep(piece: Piece) -> None:
            graphs[piece.example] = self._forward([piece])

        self._engine.wrapped.train()
        for piece in self._planner.fitting_together(pieces):
            before = torch.get_rng_state()
            fits = fits_in_memory(partial(keep, piece))
            # A pass that draws random numbers has dropout of some kind.
            if not (fits and torch.get_rng_state().equal(before)):
                torch.set_rng_state(before)
                self._keeps_graphs = False
                return {}
        return graphs

    def _run(self, pieces: Sequence[Piece], slopes: Mapping[Position, float] | None) -> dict[Position, float]:
        ranks, learning = self._ranks, slopes is not None
        own = shard(pieces, ranks.count, has_images=self._engine.model.reads_images)[ranks.index]
        pending = self._planner.plan(own, learning)
        # ZeRO exchanges gradients in each backward pass, and ZeRO-3 weights in each forward pass too.
        in_lockstep = ranks.zero if learning else ranks.sharding
        positions: list[Position] = []
        outputs: list[Tensor] = []
        while any(ranks.gather([bool(pending)])) if in_lockstep else pending:
            current, values = self._next_forward(pending, pieces[0], learning)
            positions += _positions(current)
            outputs.append(values.detach())
            if slopes is not None:
                weights = torch.tensor([slopes[at] for at in _positions(current)], dtype=values.dtype)
                loss = values @ to_device(weights, values.device)
                if not fits_in_memory(lambda: self._engine.backward(loss)):  # noqa: B023
                    del values, loss
                    self._shrink(current, learning, can_go_on=not in_lockstep)
                    # The gradients hold an unknown part of that pass, so this rank starts its share again.
                    self._engine.optimizer.zero_grad()
                    pending, positions, outputs = self._planner.plan(own, learning), [], []
        found = torch.cat(outputs).tolist() if outputs else []
        return dict(ranks.gather(list(zip(positions, found, strict=True))))

    def _next_forward(self, pending: list[Pass], filler: Piece, learning: bool) -> tuple[Pass, Tensor]:
        """Take the next pass from `pending`, and run it. With none left, a rank in lockstep runs `filler`."""
        values: list[Tensor] = []
        current = pending.pop(0) if pending else []
        run = current or [Piece(0, 0, filler.source.fetch(), filler.targets[:1])]
        if fits_in_memory(lambda: values.append(self._forward(run))):
            return current, values[0] if current else values[0][:0]
        self._shrink(run, learning, can_go_on=not self._ranks.sharding)
        pending[:] = self._planner.plan([piece for each in (current, *pending) for piece in each], learning)
        return self._next_forward(pending, filler, learning)

    def _forward(self, pieces: Pass) -> Tensor:
        sources, targets = [piece.source for piece in pieces], [piece.targets for piece in pieces]
        with self._ranks.autocast():
            scores: TargetScores = self._engine.wrapped(sources, targets, self._settings.label_smoothing)
        is_reference = torch.tensor([target == 0 for _, target in _positions(pieces)])
        return torch.where(to_device(is_reference, self._ranks.device), scores.cross_entropy, scores.log_prob)

    def _shrink(self, failed: Pass, learning: bool, can_go_on: bool) -> None:
        if not self._planner.shrink(failed, learning):
            self._refuse()
        if can_go_on:
            self._ranks.warn(
                f"A pass over {len(failed)} sources ran out of memory, so passes are now halved."
            )
            return
        if self._limit_file:
            write_json(self._limit_file, {"bytes": self._planner.limit})
        raise InputError(
            "Out of memory in a pass that ZeRO's ranks take together, so they cannot go on. The same command "
            "resumes the run, with passes half as large."
        )

    def _refuse(self) -> NoReturn:
        remedy = f"Set training.gradient_checkpointing=true. {RERUN_WITH_SETTING}"
        if self._settings.gradient_checkpointing:
            remedy = "Launch under ZeRO-3 on more devices, or lower the token limits in a new run."
        raise InputError(f"Out of memory while training, even on a single text. {remedy}")


def _positions(pieces: Pass) -> list[Position]:
    return [(piece.example, piece.first + j) for piece in pieces for j in range(len(piece.targets))]
