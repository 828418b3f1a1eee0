"""The optimizer and its learning rates."""

import math
from typing import Any, Literal

import torch
from torch.nn.utils import clip_grad_value_
from torch.optim import Optimizer

from genfair.config.recipe import TrainingSettings
from genfair.models.protocol import TextGenerator, whole_shape

# The tensors that each optimizer holds for a weight, beside its gradient.
STATES = {"adamw": 2, "amsgrad": 3, "adafactor": 0, "sgd": 0}


def build_optimizer(model: TextGenerator, settings: TrainingSettings) -> Optimizer:
    """Each group's `peak_lr` is the rate that the schedule scales."""
    backbone = set(model.backbone_parameters())
    rates = {False: settings.learning_rate, True: settings.backbone_learning_rate or settings.learning_rate}
    grouped: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            decay = settings.weight_decay if len(whole_shape(parameter)) > 1 else 0.0
            grouped.setdefault((rates[parameter in backbone], decay), []).append(parameter)
    groups = [
        {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in grouped.items()
    ]
    optimizer = _of_kind(settings.optimizer, groups)
    if limit := settings.max_grad_value:
        # As a hook it follows the clipping of the norm under ZeRO too, on whatever shards it holds.
        optimizer.register_step_pre_hook(lambda *_: clip_grad_value_(_held(optimizer), limit))
    return optimizer


def _held(optimizer: Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _of_kind(
    kind: Literal["adamw", "amsgrad", "adafactor", "sgd"], groups: list[dict[str, Any]]
) -> Optimizer:
    match kind:
        case "adamw":
            return torch.optim.AdamW(groups, fused=True)
        case "amsgrad":
            return torch.optim.Adam(groups, amsgrad=True, fused=True)
        case "adafactor":
            return torch.optim.Adafactor(groups)
        case "sgd":
            return torch.optim.SGD(groups)


def schedule(settings: TrainingSettings, step: int, steps: int) -> float:
    """The share of the peak rate at `step`, counted from 1. It has no state, so a resume cannot shift it."""
    ramp = settings.lr_warmup_steps
    if step <= ramp:
        return step / ramp
    passed = (step - 1 - ramp) / (steps - ramp)
    epochs_done = (step - 1) * settings.epochs // steps
    return {
        "constant": 1.0,
        "linear": 1 - passed,
        "cosine": (1 + math.cos(math.pi * passed)) / 2,
        "step": settings.lr_decay ** (epochs_done // settings.lr_decay_epochs),
    }[settings.schedule]
