"""Clocks and summaries for the speed benchmarks."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch


class Seconds(NamedTuple):
    wall: float
    cpu: float
    """Of this process. Other work on the machine disturbs it less."""

    @classmethod
    def now(cls) -> "Seconds":
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return cls(time.perf_counter(), time.process_time())

    def since(self, start: "Seconds") -> "Seconds":
        return Seconds(self.wall - start.wall, self.cpu - start.cpu)


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Seconds, Any]:
    start = Seconds.now()
    result = work(*arguments)
    return Seconds.now().since(start), result


def take_turns(forms: Mapping[str, Callable[[Any], Any]], inputs: Sequence[Any]) -> dict[str, list[Seconds]]:
    """Each form in turn on each input, so that a slow spell hits all alike. The first input only warms up."""
    seconds: dict[str, list[Seconds]] = {name: [] for name in forms}
    for given in inputs:
        for name, form in forms.items():
            seconds[name].append(timed(form, given)[0])
    return {name: times[1:] for name, times in seconds.items()}


def spread(values: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def summarise(seconds: Mapping[str, Sequence[Seconds]], ours: str) -> dict[str, Any]:
    """Each form's times on both clocks, and their ratios to those of `ours` on the same turn."""
    summary: dict[str, Any] = {name: {} for name in seconds}
    for name, times in seconds.items():
        for clock in Seconds._fields:
            own, base = ([getattr(one, clock) for one in found] for found in (times, seconds[ours]))
            ratios = [theirs / mine for theirs, mine in zip(own, base, strict=False)]
            total = sum(own) / sum(base[: len(own)])
            summary[name][clock] = {"seconds": spread(own), f"over_{ours}": spread(ratios) | {"total": total}}
    return summary


def show(summary: Mapping[str, Any], clock: str) -> None:
    for name, form in summary.items():
        cells = (
            f"{key} {found['median']:.3f} ({found['min']:.3f} to {found['max']:.3f})"
            for key, found in form[clock].items()
        )
        print(f"  {name:20} {clock:4}", *cells, sep="  ", flush=True)
