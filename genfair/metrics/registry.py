"""Every metric, by the name that a flag, a recipe or a call gives it."""

from importlib import import_module

from genfair.config.functions import RADEVAL
from genfair.errors import InputError, suggest
from genfair.metrics.metric import Metric
from genfair.metrics.radeval import radeval_metric
from genfair.metrics.user_code import UserFunction, installed
from genfair.metrics.user_metrics import user_metric

# Each file lists its metrics as METRICS. Where a summary has room for one of a family, it shows the first.
_FILES = (
    "rouge",
    "bleu",
    "cider",
    "term_f1",
    "clinical",
    "bertscore",
)
BUILT_IN: dict[str, Metric] = {
    metric.name: metric for file in _FILES for metric in import_module(f"genfair.metrics.{file}").METRICS
}
ENTRY_POINTS = "genfair.metrics"


def load_metric(name: str) -> Metric:
    """The metric of this name. Any but a built-in imports code, so `name` must come from the user."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name.startswith(RADEVAL):
        return radeval_metric(name)
    if function := UserFunction.find(name, "metric", ENTRY_POINTS):
        return user_metric(function)
    raise InputError(
        f"There is no metric '{name}'. {suggest(name, [*BUILT_IN, *installed(ENTRY_POINTS)])} "
        "Name your own as FILE.py:NAME or MODULE:NAME, and a column of numbers with --score."
    )
