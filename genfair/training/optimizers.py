"""The optimizer and its learning rate."""

import math

import torch
from torch import nn
from torch.optim import Optimizer

from genfair.config.recipe import TrainingSettings


def build_optimizer(model: nn.Module, settings: TrainingSettings) -> Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [matrix for matrix in trained if matrix.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [vector for vector in trained if vector.ndim <= 1], "weight_decay": 0.0},
    ]
    match settings.optimizer:
        case "adamw":
            return torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        case "adafactor":
            return torch.optim.Adafactor(groups, settings.learning_rate)
        case "sgd":
            return torch.optim.SGD(groups, settings.learning_rate)


def learning_rate(settings: TrainingSettings, step: int, steps: int) -> float:
    """The rate of `step`, counted from 1. It depends on nothing else, so a resume cannot shift it."""
    ramp = settings.lr_warmup_steps
    if step <= ramp:
        return settings.learning_rate * step / ramp
    passed = (step - 1 - ramp) / (steps - ramp)
    factors = {"constant": 1.0, "linear": 1 - passed, "cosine": (1 + math.cos(math.pi * passed)) / 2}
    return settings.learning_rate * factors[settings.schedule]
