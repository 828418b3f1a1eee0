"""DeepSpeed's configuration: the launch says how to shard, and the recipe says all else."""

import copy
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config

from genfair.config.recipe import Precision
from genfair.errors import InputError, missing_package
from genfair.progress import log

_SET_BY_RECIPE = (
    *("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"),
    *("gradient_clipping", "fp16", "bf16", "amp", "torch_autocast", "optimizer", "scheduler"),
)


def prepare_deepspeed() -> None:
    if find_spec("deepspeed") is None:
        raise missing_package("ZeRO", "deepspeed", instead="launch with DDP")
    if "LOCAL_RANK" not in os.environ:
        raise InputError("ZeRO needs a launcher. Run `accelerate launch` with a file of launch/.")
    import deepspeed

    # DeepSpeed calls these at every step.
    warnings.filterwarnings("ignore", "`torch.distributed.*` is deprecated", FutureWarning)
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # This operator would compile for minutes, and can leave a stale lock.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def deepspeed_config(accelerator: Any, precision: Precision) -> dict[str, Any]:
    plugin = accelerator.state.deepspeed_plugin
    # Otherwise transformers would shard every model that it loads, a labeler too.
    unset_hf_deepspeed_config()
    config: dict[str, Any] = copy.deepcopy(plugin.deepspeed_config)
    # Accelerate fills in an accumulation of 1.
    if config.get("gradient_accumulation_steps") == 1:
        del config["gradient_accumulation_steps"]
    overruled = [key for key in _SET_BY_RECIPE if config.pop(key, "auto") not in ("auto", {"enabled": False})]
    if overruled and os.environ.get("ACCELERATE_DEEPSPEED_CONFIG_FILE"):
        log.warning("The recipe decides these, so DeepSpeed's file does not: %s.", ", ".join(overruled))
    zero = {key: value for key, value in config.get("zero_optimization", {}).items() if value != "auto"}
    if zero.get("stage") not in (1, 2, 3):
        raise InputError("DeepSpeed's configuration needs a ZeRO stage of 1, 2 or 3. Set one, or use DDP.")
    return config | {
        "zero_optimization": zero,
        # The number of micro-batches varies with the selection, so each `step` closes an optimizer batch.
        "managed_gradient_accumulation": False,
        "train_micro_batch_size_per_gpu": 1,
        # Unlike DeepSpeed's bf16 mode, this computes just what one process would.
        "torch_autocast": {
            "enabled": precision == "bf16",
            "dtype": "bfloat16",
            "lower_precision_safe_modules": [],
        },
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
    }


@contextmanager
def loading_in_shards(zero: Any, dtype: torch.dtype) -> Iterator[None]:
    """Within this, transformers loads only this rank's part of a model's weights, for ZeRO-3."""
    config = {"zero_optimization": zero["zero_optimization"], "bf16": {"enabled": dtype == torch.bfloat16}}
    # transformers shards for as long as this object lives.
    _kept_alive = HfDeepSpeedConfig(config | {"train_micro_batch_size_per_gpu": 1})
    try:
        with _ComparingWholeWeights():
            yield
    finally:
        unset_hf_deepspeed_config()


class _ComparingWholeWeights(TorchFunctionMode):
    """transformers ties a head to the embeddings if the two are equal, and any two shards look empty.

    Flan-T5 would lose its own head to that.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.equal:
            return func(*args, **(kwargs or {}))
        from deepspeed import zero

        with zero.GatheredParameters(list(args)):
            return func(*args)
