"""Fine-tune medical text generators to serve patient groups more equally, and test whether it worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from genfair.errors import InputError

if TYPE_CHECKING:
    from genfair.training.losses import ranking_loss, selective_loss
    from genfair.workflows.audit import audit
    from genfair.workflows.compare import compare
    from genfair.workflows.evaluate import evaluate
    from genfair.workflows.stress import stress
    from genfair.workflows.study import study
    from genfair.workflows.train import train

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "audit",
    "compare",
    "evaluate",
    "ranking_loss",
    "selective_loss",
    "stress",
    "study",
    "train",
]

# Imported on first use, so that an audit never loads torch and `--help` loads almost nothing.
_HOMES = {
    "audit": "genfair.workflows.audit",
    "compare": "genfair.workflows.compare",
    "evaluate": "genfair.workflows.evaluate",
    "ranking_loss": "genfair.training.losses",
    "selective_loss": "genfair.training.losses",
    "stress": "genfair.workflows.stress",
    "study": "genfair.workflows.study",
    "train": "genfair.workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'genfair' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
