"""How a study's arms were trained: whom they selected, their settings, their tuning and their cost."""

import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from genfair.auditing.views.method import Fact
from genfair.report.document import Cell, Row, Sheet
from genfair.report.wording import UNDEFINED, Json, duration, join, number
from genfair.studies.views.view import View

_SHARED_STAGES = ("warmup", "candidates")


def selection(view: View) -> Iterator[Sheet]:
    for name, spec in view.data["attributes"].items():
        by_arm = {
            arm: shares
            for arm in view.arms
            if (shares := [run["selection"][spec] for run in _runs(view, arm) if spec in run["selection"]])
        }
        labels = list(dict.fromkeys(label for runs in by_arm.values() for run in runs for label in run))
        rows = [
            Row([view.label(arm), *(_selected(runs, label) for label in labels)])
            for arm, runs in by_arm.items()
        ]
        if labels:
            note = "With each share, how many times the group's share of the training examples it is."
            yield from Sheet(
                f"Share of the examples trained on, by {name}", ["Arm", *labels], rows, note
            ).split()


def differences(view: View) -> Sheet:
    baseline, rows = view.arms[view.baseline]["settings"], []
    for name, arm in view.arms.items():
        own = [(key, _text(value)) for key, value in arm["settings"].items() if value != baseline.get(key)]
        own += [
            (key, "null") for key in baseline.keys() - arm["settings"].keys() if baseline[key] is not None
        ]
        first = [
            name,
            arm["group_labels"] or "none",
            view.extent(name) or ("all" if arm["audit"] else "none"),
        ]
        for place, setting in enumerate(own or [("", "")]):
            rows.append(Row([*(["", "", ""] if place else first), *setting]))
    header = ["Arm", "Group labels seen", "Runs", "Key", "Value"]
    return Sheet(f"Where each arm differs from {view.baseline}", header, rows, labels=5)


def settings(view: View) -> Iterator[Fact]:
    """All of the baseline's, a section a line. With `differences`, that gives every arm's."""
    sections: dict[str, list[str]] = {}
    for dotted, value in view.arms[view.baseline]["settings"].items():
        section, _, key = dotted.partition(".")
        sections.setdefault(section, []).append(f"{key}: {_text(value)}")
    for section, values in sections.items():
        yield section, ", ".join(values)
    yield "seeds", join(map(str, view.data["seeds"]), most=100)


def tuning(view: View) -> Iterator[Sheet]:
    grid = view.data["tune"]
    rows = [
        Row(
            [
                run["name"],
                *(_trial(trial, place == run["chosen"]) for place, trial in enumerate(run["trials"])),
            ]
        )
        for arm in view.arms
        for run in _runs(view, arm)
    ]
    if grid and rows:
        header = ["Run", *(", ".join(map(_text, point.values())) for point in grid)]
        yield from Sheet(f"Validation quality over {', '.join(grid[0])}", header, rows).split()


def cost(view: View) -> Iterator[Sheet]:
    rows = []
    made: dict[str, tuple[str, Json]] = {}
    for name in view.arms:
        if not (runs := _runs(view, name)):
            continue
        trials = [trial["stages"] for run in runs for trial in run["trials"]]
        stages = {each["key"]: (stage, each) for trial in trials for stage, each in trial.items()}
        made |= stages
        shared = sum(each["seconds"] for stage, each in stages.values() if stage in _SHARED_STAGES)
        own = sum(each["seconds"] for stage, each in stages.values() if stage not in _SHARED_STAGES)
        trained = [trial["train"] for trial in trials if "train" in trial]
        cells = [
            f"{len(trials):,}",
            f"{fmean(each['steps'] for each in trained):,.0f}",
            duration(own / len(trials)),
            duration(own),
            duration(shared),
            f"{max(each['peak_memory_gb'] for each in trained):.1f} GB",
        ]
        rows.append(Row([name, *cells]))
    if rows:
        devices = sorted({f"{each['world_size']} x {each['device']}" for _, each in made.values()})
        note = (
            f"In all {duration(sum(each['seconds'] for _, each in made.values()))} on {join(devices)}, with "
            "each stage counted once. Shared: the warm-up and the candidates. On a CPU, memory is the peak "
            "of the whole process, with its earlier runs."
        )
        header = ["Arm", "Models", "Steps a model", "Time a model", "Own time", "Shared time", "Memory"]
        yield Sheet("Cost", header, rows, note)


def _runs(view: View, arm: str) -> list[Json]:
    return [run for run in view.data["runs"] if run["arm"] == arm and run["status"] == "finished"]


def _trial(trial: Json, chosen: bool) -> Cell:
    quality = trial["validation_quality"]
    return Cell(number(quality), "diverged" if quality is None else "chosen" * chosen)


def _selected(runs: list[Json], label: str) -> Cell:
    training, selected = (
        fmean(run[label][key] if label in run else 0 for run in runs) for key in ("training", "selected")
    )
    return Cell(f"{selected:.1%}", f"{selected / training:.2f} times") if training else Cell(UNDEFINED)


def _text(value: Any) -> str:
    """As a recipe spells it."""
    is_plain = isinstance(value, str) and not any(sign in value for sign in ",:\n")
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
