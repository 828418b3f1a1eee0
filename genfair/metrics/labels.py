"""What metrics are called in sentences and tables."""

from collections.abc import Iterable

from genfair.metrics.registry import BUILT_IN


def metric_name(metric: str) -> str:
    return BUILT_IN[metric].label if metric in BUILT_IN else metric


def family_of(metric: str) -> str:
    """The start of a label that several metrics share, such as "ROUGE", or "" for a metric on its own."""
    return BUILT_IN[metric].family if metric in BUILT_IN else ""


def lead_metrics(metrics: Iterable[str]) -> list[str]:
    """Where there is no room for all: one metric of each family, and then every other metric."""
    given, leads = list(metrics), dict[str, str]()
    for name, metric in BUILT_IN.items():
        if metric.family and name in given:
            leads.setdefault(metric.family, name)
    return [*leads.values(), *(name for name in given if not family_of(name))]
