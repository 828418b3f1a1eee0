"""What a stopped stage resumes from: `step-N/`, and with `keep: best`, `best-N/`."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim import Optimizer

from genfair.files import atomic, read_json, remove, write_json
from genfair.models.protocol import TextGenerator

_WEIGHTS = "weights.safetensors"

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
        self._load_weights(latest)
        self._optimizer.load_state_dict(torch.load(latest / "optimizer.pt", "cpu", weights_only=True))
        records: list[Record] = read_json(latest / "progress.json")["records"]
        return records

    def save(self, records: list[Record]) -> None:
        newest = self._path("step", len(records))
        with atomic(newest) as scratch:
            self._save_weights(scratch)
            torch.save(self._optimizer.state_dict(), scratch / "optimizer.pt")
            write_json(scratch / "progress.json", {"format": 1, "records": records})
        # An older best model goes only now, since until now a resume could still have ended on it.
        for path in set(self._folder.iterdir()) - {newest, self._path("best", best_step(records))}:
            remove(path)

    def save_best(self, step: int) -> None:
        with atomic(self._path("best", step)) as scratch:
            self._save_weights(scratch)

    def load_best(self, step: int) -> None:
        self._load_weights(self._path("best", step))

    def _changing(self) -> dict[str, Tensor]:
        """What training may change. Under LoRA that is a small part of the model."""
        trained = {name: one for name, one in self._model.named_parameters() if one.requires_grad}
        return {**trained, **dict(self._model.named_buffers())}

    def _save_weights(self, folder: Path) -> None:
        folder.mkdir()
        save_file(
            {name: one.detach().contiguous() for name, one in self._changing().items()}, folder / _WEIGHTS
        )

    def _load_weights(self, folder: Path) -> None:
        saved = load_file(folder / _WEIGHTS)
        with torch.no_grad():
            for name, tensor in self._changing().items():
                tensor.copy_(saved[name])

    def _path(self, kind: str, step: int) -> Path:
        return self._folder / f"{kind}-{step:09d}"


def best_step(records: list[Record]) -> int:
    """The earliest step of the highest validation quality, or 0 before any validation."""
    quality = {
        record["step"]: record["validation"]["quality"] for record in records if "validation" in record
    }
    return max(quality, key=quality.__getitem__, default=0)
