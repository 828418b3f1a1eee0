"""The processes of a launch, on Accelerate: one on its own, or several under DDP."""

import os
import platform
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from accelerate.utils import gather_object

from genfair.config.recipe import Precision
from genfair.errors import InputError

Item = TypeVar("Item")

_MODES = {DistributedType.NO: "single", DistributedType.MULTI_CPU: "ddp", DistributedType.MULTI_GPU: "ddp"}


class Ranks:
    def __init__(self, precision: Precision = "fp32") -> None:
        for mode in ("DEEPSPEED", "FSDP"):
            if os.environ.get(f"ACCELERATE_USE_{mode}", "").lower() == "true":
                raise InputError(f"GenFair does not run under {mode}. Launch one process, or use DDP.")
        # Without cpu=True, several CPU ranks would each train alone, unaware of the others.
        cpu = int(os.environ.get("WORLD_SIZE", "1")) > 1 and not torch.cuda.is_available()
        ddp = DistributedDataParallelKwargs(broadcast_buffers=False)
        try:
            # The recipe owns precision and batch size, whatever the launcher was told.
            self.accelerator = Accelerator(cpu=cpu, mixed_precision="no", kwargs_handlers=[ddp])
        except ValueError as error:  # As when a notebook has already made one with other settings.
            raise InputError(f"Accelerate cannot start: {error}") from None
        self.accelerator.gradient_accumulation_steps = 1
        if self.accelerator.distributed_type not in _MODES:
            raise InputError(
                f"GenFair does not run under {self.accelerator.distributed_type.value}. Use DDP."
            )
        self.mode = _MODES[self.accelerator.distributed_type]
        self.device: torch.device = self.accelerator.device
        self.count: int = self.accelerator.num_processes
        self.index: int = self.accelerator.process_index
        self.is_main = self.index == 0
        self._precision = precision
        if precision == "bf16" and self.device.type == "cuda" and not torch.cuda.is_bf16_supported():
            raise InputError("This GPU has no bfloat16. Set the precision to fp32.")

    def describe(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        hardware = {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else self.device.type,
            "machine": platform.machine(),
            "threads": torch.get_num_threads(),
        }
        return {"hardware": hardware, "world_size": self.count, "mode": self.mode}

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._precision == "bf16")

    def deal(self, items: Sequence[Item], size: int) -> list[list[Item]]:
        """This rank's share, in batches of at most `size`. All ranks get as many, so some may be empty."""
        stride = size * self.count
        rounds = (items[first : first + stride] for first in range(0, len(items), stride))
        return [list(round_[self.index :: self.count]) for round_ in rounds]

    def gather(self, items: list[Item]) -> list[Item]:
        """Every rank's items, on every rank."""
        return list(gather_object(items))

    def on_main(self, action: Callable[[], Item]) -> Item:
        """Run `action` on the main rank alone. The others wait, and get its result or its InputError."""
        outcomes: list[Item | InputError] = []
        if self.is_main:
            try:
                outcomes.append(action())
            except InputError as error:
                outcomes.append(error)
        (outcome,) = self.gather(outcomes)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome
