"""What a stopped stage resumes from: `step-N/`, and with `keep: best`, `best-N/`."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_model, save_model
from torch.optim import Optimizer

from genfair.files import atomic, read_json, remove, write_json
from genfair.models.protocol import TextGenerator

Record = dict[str, Any]
"""What one step logged."""


class Checkpoints:
    """Any rank may load. Only the main rank saves."""

    def __init__(self, folder: Path, model: TextGenerator, optimizer: Optimizer) -> None:
        self._folder, self._model, self._optimizer = folder, model, optimizer

    @property
    def latest(self) -> Path | None:
        return max(self._folder.glob("step-*"), default=None)

    def resume(self) -> list[Record]:
        """Restore the latest checkpoint, if any, and return the records of the steps that it holds."""
        latest = self.latest
        if latest is None:
            return []
        load_model(self._model, latest / "weights.safetensors")
        self._optimizer.load_state_dict(torch.load(latest / "optimizer.pt", "cpu", weights_only=True))
        records: list[Record] = read_json(latest / "progress.json")["records"]
        return records

    def save(self, records: list[Record]) -> None:
        newest = self._path("step", len(records))
        with atomic(newest) as scratch:
            scratch.mkdir()
            save_model(self._model, str(scratch / "weights.safetensors"))
            torch.save(self._optimizer.state_dict(), scratch / "optimizer.pt")
            write_json(scratch / "progress.json", {"format": 1, "records": records})
        # An older best model goes only now, since until now a resume could still have ended on it.
        for path in set(self._folder.iterdir()) - {newest, self._path("best", best_step(records))}:
            remove(path)

    def save_best(self, step: int) -> None:
        with atomic(self._path("best", step)) as scratch:
            scratch.mkdir()
            save_model(self._model, str(scratch / "weights.safetensors"))

    def load_best(self, step: int) -> None:
        load_model(self._model, self._path("best", step) / "weights.safetensors")

    def _path(self, kind: str, step: int) -> Path:
        return self._folder / f"{kind}-{step:09d}"


def best_step(records: list[Record]) -> int:
    """The earliest step of the highest validation quality, or 0 before any validation."""
    quality = {
        record["step"]: record["validation"]["quality"] for record in records if "validation" in record
    }
    return max(quality, key=quality.__getitem__, default=0)
