"""The device that this process computes on: a CUDA GPU, or else the CPU.

Apple's MPS is never chosen, since copies that do not block can corrupt data there (pytorch issue 139550).
"""

import gc
import os
import shutil
import subprocess
from collections.abc import Callable

import psutil
import torch

from genfair.errors import InputError

# What users and schedulers put in CUDA_VISIBLE_DEVICES to give a process no GPU.
_NO_GPU = ("", "-1", "NoDevFiles")
# The share of the free memory that a pass may plan on. The allocator wastes some, and plans are rough.
_GPU_SHARE = 0.7
# Larger passes are no faster on a CPU.
_LARGEST_CPU_PASS = 2**32


def own_device() -> torch.device:
    """Under a launcher, this rank's GPU, whether or not the launch has made it the current one yet."""
    if not torch.cuda.is_available():
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    return torch.device("cuda", index % torch.cuda.device_count())


def require_usable_gpu() -> None:
    """Raise InputError if there is a GPU that torch cannot use, since a run on CPUs would hide that."""
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in _NO_GPU:
        return
    if not shutil.which("nvidia-smi"):
        return
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    if listing.startswith("GPU ") or "Driver/library version mismatch" in listing:
        cause = (
            f"it was built for CUDA {torch.version.cuda}, and the driver is too old for that or has failed"
            if torch.version.cuda
            else "it was built for CPUs alone"
        )
        raise InputError(
            f"This machine has a GPU that torch {torch.__version__} cannot use: {cause}. Install a build of "
            "torch that suits the driver, which nvidia-smi names. To run on the CPU all the same, set "
            "CUDA_VISIBLE_DEVICES=-1."
        )


def free_memory(device: torch.device) -> int:
    """The bytes that this process could still take. The ranks of a machine share its CPU memory equally."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def pass_room(device: torch.device, free: int) -> int:
    """The bytes that a pass may plan on, out of `free`."""
    if device.type == "cuda":
        return max(int(_GPU_SHARE * free), 0)
    # A power of two, so that a CPU's passes, and with them its results, rarely depend on what else runs.
    return min(1 << max(free.bit_length() - 2, 0), _LARGEST_CPU_PASS) if free > 0 else 0


def release_memory() -> None:
    gc.collect()  # A cycle of references may still hold a model or a pass.
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("can't allocate memory", "CUDA error: out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(s in str(error) for s in signs)


def fits_in_memory(work: Callable[[], object]) -> bool:
    """Run `work`. If it runs out of memory, free what it took and return False."""
    try:
        work()
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    else:
        return True
    release_memory()  # Only here has the traceback let go of the tensors.
    return False
