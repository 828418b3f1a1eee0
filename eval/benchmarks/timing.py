"""Clocks and summaries for the speed benchmarks."""

import itertools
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


def summarise(seconds: Mapping[str, Sequence[Seconds]], *ours: str) -> dict[str, Any]:
    """Each form's times on both clocks, and their ratios to those of each of `ours` on the same turn."""
    summary: dict[str, Any] = {name: {} for name in seconds}
    for clock in Seconds._fields:
        read = {name: [getattr(one, clock) for one in times] for name, times in seconds.items()}
        for name, own in read.items():
            summary[name][clock] = {"seconds": spread(own)}
            for base in (base for base in ours if base != name):
                paired = read[base][: len(own)]
                ratios = spread([theirs / mine for theirs, mine in zip(own, paired, strict=True)])
                summary[name][clock][f"over_{base}"] = ratios | {"total": sum(own) / sum(paired)}
    return summary


def show(summary: Mapping[str, Any], *clocks: str) -> None:
    for clock, name in itertools.product(clocks, summary):
        cells = (
            f"{key} {found['median']:.3f} ({found['min']:.3f} to {found['max']:.3f})"
            for key, found in summary[name][clock].items()
        )
        print(f"  {name:16} {clock:4}", *cells, sep="  ", flush=True)
