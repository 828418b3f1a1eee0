"""The backends that keep a whole model on each rank: one process, and DDP."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim import Optimizer

from genfair.config.recipe import TrainingSettings
from genfair.distributed.ranks import Ranks
from genfair.files import atomic, explaining_full_disk
from genfair.models.protocol import TextGenerator

_WEIGHTS, _OPTIMIZER = "weights.safetensors", "optimizer.pt"


class Engine:
    """A model and its optimizer on one process. The other backends override what differs on theirs.

    Call `wrapped` for the forward pass. Every rank must make the same calls.
    """

    layout = "whole"
    """How its checkpoints are laid out. Another layout cannot resume from them."""

    def __init__(
        self, model: TextGenerator, optimizer: Optimizer, settings: TrainingSettings, ranks: Ranks
    ) -> None:
        self.model, self.optimizer, self.ranks, self.settings = model, optimizer, ranks, settings
        if settings.gradient_checkpointing:
            model.enable_gradient_checkpointing()
        self._trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.wrapped: Any = self._wrap()

    def _wrap(self) -> Any:
        return self.model

    def accumulating(self, last: bool) -> AbstractContextManager[None]:
        """The context of each forward and backward pass. `last` marks the last pass of an optimizer batch."""
        return nullcontext()

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def step(self) -> float:
        """Clip, update, and clear the gradients. Returns their norm before clipping."""
        norm = clip_grad_norm_(self._trained.values(), self.settings.max_grad_norm or math.inf)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm.item()

    def is_finite(self) -> bool:
        return all(self.ranks.gather([all(weight.isfinite().all() for weight in self._local_weights())]))

    def save(self, folder: Path) -> None:
        """Write all that a resume needs into `folder`, which exists."""

        @explaining_full_disk(folder.parent)
        def write() -> None:
            save_file(self._gather(self._mutable_state()), folder / _WEIGHTS)
            # Given a path, torch would hide why a write failed.
            with (folder / _OPTIMIZER).open("wb") as file:
                torch.save(self.optimizer.state_dict(), file)

        self.ranks.on_main(write)

    def load(self, folder: Path) -> None:
        self.load_weights(folder / _WEIGHTS)
        self.optimizer.load_state_dict(torch.load(folder / _OPTIMIZER, "cpu", weights_only=True))

    def save_weights(self, file: Path) -> None:
        """Write, unsharded, all that training may change. Under LoRA that is a small part."""
        weights = self._gather(self._mutable_state())

        def write() -> None:
            with atomic(file) as scratch:
                save_file(weights, scratch)

        self.ranks.on_main(write)

    def load_weights(self, file: Path) -> None:
        """Read what `save_weights` wrote. Under ZeRO, call it only on the main rank, after `close`."""
        saved = load_file(file)
        for name, tensor in self._mutable_state().items():
            tensor.detach().copy_(saved[name])

    def close(self) -> None:
        """End training, and leave the main rank's model ready to save."""

    def _gather(self, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The whole tensors, on the main rank at least."""
        return {name: tensor.detach().contiguous() for name, tensor in tensors.items()}

    def _local_weights(self) -> list[Tensor]:
        return list(self._trained.values())

    def _mutable_state(self) -> dict[str, Tensor]:
        return {**self._trained, **dict(self.model.named_buffers())}


class DdpEngine(Engine):
    def _wrap(self) -> Any:
        return self.ranks.accelerator.prepare_model(self.model)

    def accumulating(self, last: bool) -> AbstractContextManager[None]:
        # The ranks' gradients are averaged in the last pass only.
        return nullcontext() if last else self.wrapped.no_sync()

    def close(self) -> None:
        self.ranks.accelerator.free_memory()  # It holds the wrapped model.
