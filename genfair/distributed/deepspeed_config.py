"""DeepSpeed's configuration: the launch says how to shard, and the recipe says all else."""

import copy
import logging
import os
import warnings
from importlib.util import find_spec
from typing import Any

from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from genfair.config.recipe import Precision
from genfair.errors import InputError
from genfair.progress import log

_RECIPE_OWNS = (
    *(
        "train_batch_size",
        "train_micro_batch_size_per_gpu",
        "gradient_accumulation_steps",
        "gradient_clipping",
    ),
    *("fp16", "bf16", "amp", "torch_autocast", "optimizer", "scheduler"),
)


def prepare_deepspeed() -> None:
    if find_spec("deepspeed") is None:
        raise InputError("ZeRO needs DeepSpeed. Run `pip install deepspeed`, or launch with DDP.")
    if "LOCAL_RANK" not in os.environ:
        raise InputError("ZeRO needs a launcher. Run `accelerate launch` with a file of launch/.")
    import deepspeed

    # It calls these at every step.
    warnings.filterwarnings("ignore", "`torch.distributed.*` is deprecated", FutureWarning)
    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # It would compile for minutes, and can leave a stale lock.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def deepspeed_config(accelerator: Any, precision: Precision) -> dict[str, Any]:
    plugin = accelerator.state.deepspeed_plugin
    # Or transformers would shard every model that it loads, a labeler too.
    unset_hf_deepspeed_config()
    config: dict[str, Any] = copy.deepcopy(plugin.deepspeed_config)
    # Accelerate fills in an accumulation of 1.
    unstated = {key: ("auto", {"enabled": False}) for key in _RECIPE_OWNS} | {
        "gradient_accumulation_steps": ("auto", 1)
    }
    taken = [key for key in _RECIPE_OWNS if config.pop(key, "auto") not in unstated[key]]
    if taken and os.environ.get("ACCELERATE_DEEPSPEED_CONFIG_FILE"):
        log.warning("The recipe decides these, so DeepSpeed's file does not: %s.", ", ".join(taken))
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
