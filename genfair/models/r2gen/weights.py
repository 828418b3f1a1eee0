"""Weights that other code saved: read safely, renamed, and loaded whole or not at all."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from genfair.errors import InputError

PICKLES = (".pth", ".pt")


def renamed(weights: Mapping[str, Tensor], rules: list[Any]) -> dict[str, Tensor]:
    """Apply each (pattern, replacement) of `rules` in turn to the names."""
    for pattern, replacement in rules:
        weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    return dict(weights)


def read_pickle(path: str, needs_weights: bool) -> Any:
    """Tensors and plain values only, so that a file can run no code."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    # The original stores its best score as a NumPy number, under NumPy 1's or NumPy 2's name.
    scalar = np.float64(0).__reduce__()[0]
    numbers: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar")]
    dtypes = [np.dtype, np.dtypes.Float64DType, np.dtypes.Float32DType]
    try:
        with torch.serialization.safe_globals(numbers + dtypes):
            return torch.load(path, "cpu" if needs_weights else "meta", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise InputError(
            f"{path} is not a whole file of tensors, or it holds other objects, which could run code. "
            "Download it again, or save its state_dict alone."
        ) from None


def load_strictly(module: nn.Module, weights: Mapping[str, Tensor], file: str) -> None:
    places = module.state_dict()
    # Files from before torch 0.4.1 do not count batches.
    faults = [f"{name} is missing" for name in places if name not in weights and "num_batches" not in name]
    faults += [f"{name} has no place" for name in weights if name not in places]
    faults += [
        f"{name} is {list(weights[name].shape)}, not {list(place.shape)}"
        for name, place in places.items()
        if name in weights and weights[name].shape != place.shape
    ]
    if faults:
        raise InputError(
            f"{file} does not fit R2Gen in {len(faults)} of its weights: {faults[0]}. It may come from a "
            "changed model. Run that yourself, and give its outputs to `genfair audit`."
        )
    module.load_state_dict(weights, strict=False)
