"""A model and its optimizer, on one process or under DDP. `zero.py` has the same for ZeRO."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from genfair.config.recipe import TrainingSettings
from genfair.distributed.ranks import Ranks
from genfair.files import explaining_full_disk
from genfair.models.protocol import TextGenerator
from genfair.training.optimizers import build_optimizer

WEIGHTS, _OPTIMIZER = "weights.safetensors", "optimizer.pt"


class Engine:
    """Call `wrapped` for the forward pass. Every rank must make the same calls."""

    layout = "whole"
    """How its checkpoints are laid out. Another layout cannot resume from them."""

    def __init__(self, model: TextGenerator, settings: TrainingSettings, ranks: Ranks) -> None:
        self.model, self.ranks, self._settings = model, ranks, settings
        if settings.gradient_checkpointing:
            model.enable_gradient_checkpointing()
        self._trained = {name: one for name, one in model.named_parameters() if one.requires_grad}
        self._optimizer = build_optimizer(model, settings)
        self.wrapped: Any = self._wrap()

    def _wrap(self) -> Any:
        return self.ranks.accelerator.prepare_model(self.model) if self.ranks.count > 1 else self.model

    @contextmanager
    def accumulating(self, last: bool) -> Iterator[None]:
        """Around a forward and a backward pass. The ranks' gradients are averaged with the last."""
        with nullcontext() if last or self.wrapped is self.model else self.wrapped.no_sync():
            yield

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self, share_of_peak_rate: float) -> float:
        """Clip, update, and clear the gradients. Returns their norm before clipping."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak_lr"] * share_of_peak_rate
        return self._update()

    def _update(self) -> float:
        norm = torch.nn.utils.clip_grad_norm_(
            self._trained.values(), self._settings.max_grad_norm or math.inf
        )
        self._optimizer.step()
        self._optimizer.zero_grad()
        return norm.item()

    def is_finite(self) -> bool:
        held = (getattr(one, "ds_tensor", one) for one in self._trained.values())
        return all(self.ranks.gather([all(one.isfinite().all() for one in held)]))

    def save(self, folder: Path) -> None:
        """Write all that a resume needs into `folder`, which exists."""

        @explaining_full_disk(folder.parent)
        def write() -> None:
            save_file(self.changed_weights(), folder / WEIGHTS)
            # Given a path, torch would hide why a write failed.
            with (folder / _OPTIMIZER).open("wb") as file:
                torch.save(self._optimizer.state_dict(), file)

        self.ranks.on_main(write)

    def load(self, folder: Path) -> None:
        self.set_weights(folder / WEIGHTS)
        self._optimizer.load_state_dict(torch.load(folder / _OPTIMIZER, "cpu", weights_only=True))

    def changed_weights(self) -> dict[str, Tensor]:
        """All that training may change, whole, on the main rank. Under LoRA that is a small part."""
        return {name: one.detach().contiguous() for name, one in self._changing().items()}

    @torch.no_grad()
    def set_weights(self, file: Path) -> None:
        """Take what `changed_weights` gave. Under ZeRO, only on the main rank and after `close`."""
        saved = load_file(file)
        for name, tensor in self._changing().items():
            tensor.copy_(saved[name])

    def close(self) -> None:
        """End training, and leave the main rank's model ready to save."""
        if self.ranks.count > 1:
            self.ranks.accelerator.free_memory()  # It holds the wrapped model.

    def _changing(self) -> dict[str, Tensor]:
        return {**self._trained, **dict(self.model.named_buffers())}
