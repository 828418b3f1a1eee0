"""The optimizer and its learning rates."""

import math

import torch
from torch.optim import Optimizer

from genfair.config.recipe import TrainingSettings
from genfair.models.protocol import TextGenerator

# The tensors that each optimizer holds for a weight, beside its gradient.
STATES = {"adamw": 2, "amsgrad": 3, "adafactor": 0, "sgd": 0}


def build_optimizer(model: TextGenerator, settings: TrainingSettings) -> Optimizer:
    """Each group's `peak_lr` is the rate that the schedule scales."""
    backbone = set(model.backbone_parameters())
    rates = {False: settings.learning_rate, True: settings.backbone_learning_rate or settings.learning_rate}
    grouped: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            grouped.setdefault((rates[parameter in backbone], decay), []).append(parameter)
    groups = [
        {"params": parameters, "lr": rate, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in grouped.items()
    ]
    match settings.optimizer:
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
