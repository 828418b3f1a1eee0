"""How a study's arms were trained: whom they selected, their settings, their tuning and their cost."""

import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from genfair.auditing.views.method import Fact
from genfair.auditing.views.result_view import Json
from genfair.report.document import Cell, Sheet
from genfair.report.wording import UNDEFINED, duration, join, number
from genfair.studies.views.view import StudyView

_SHARED_STAGES = ("warmup", "candidates")


def selection(view: StudyView) -> Iterator[Sheet]:
    for name, spec in view.data["attributes"].items():
        by_arm = {
            arm: shares
            for arm in view.arms
            if (shares := [run["selection"][spec] for run in _runs(view, arm) if spec in run["selection"]])
        }
        labels = list(dict.fromkeys(label for runs in by_arm.values() for run in runs for label in run))
        note = "Each share is also given as a multiple of the group's share of the training examples."
        sheet = Sheet(f"Share of the examples trained on, by {name}", ["Arm", *labels], note, max_figures=5)
        for arm, runs in by_arm.items():
            sheet.add_row(view.label(arm), *(_selected(runs, label) for label in labels))
        yield sheet


def differences(view: StudyView) -> Sheet:
    header, baseline = (
        ["Arm", "Group labels seen", "Runs", "Key", "Value"],
        view.arms[view.baseline]["settings"],
    )
    sheet = Sheet(f"Where each arm differs from {view.baseline}", header, labels=5)
    for name, arm in view.arms.items():
        own = [(key, _text(value)) for key, value in arm["settings"].items() if value != baseline.get(key)]
        own += [(key, "null") for key in baseline if key not in arm["settings"] and baseline[key] is not None]
        first, *others = own or [("", "")]
        runs = view.extent(name) or ("all" if arm["audit"] else "none")
        sheet.add_row(name, arm["group_labels"] or "none", runs, *first)
        for setting in others:
            sheet.add_row(name, "", "", *setting)
    return sheet


def settings(view: StudyView) -> Iterator[Fact]:
    """The baseline's settings, with a line for each section. With `differences`, they give every arm's."""
    sections: dict[str, list[str]] = {}
    for dotted, value in view.arms[view.baseline]["settings"].items():
        section, _, key = dotted.partition(".")
        if value is not None:
            sections.setdefault(section, []).append(f"{key}: {_text(value)}")
    for section, values in sections.items():
        yield section, ", ".join(values)
    yield "seeds", join(map(str, view.data["seeds"]), most=100)


def tuning(view: StudyView) -> Sheet:
    grid = view.data["tune"]
    header = ["Run", *(", ".join(map(_text, point.values())) for point in grid)]
    sheet = Sheet(f"Validation quality over {', '.join(grid[0])}", header, max_figures=5)
    for run in (run for arm in view.arms for run in _runs(view, arm)):
        trials = [_trial(trial, place == run["chosen"]) for place, trial in enumerate(run["trials"])]
        sheet.add_row(run["name"], *trials)
    return sheet


def cost(view: StudyView) -> Sheet:
    trials = {
        arm: [each["stages"] for run in _runs(view, arm) for each in run["trials"]] for arm in view.arms
    }
    everything = [record for _, record in _distinct([trial for own in trials.values() for trial in own])]
    devices = sorted({f"{each['world_size']} x {each['device']}" for each in everything})
    note = (
        f"In all {duration(sum(each['seconds'] for each in everything))} on {join(devices)}, with each stage "
        "counted once. The warm-up and the candidates are shared. On a CPU, memory is the peak of the whole "
        "process, with its earlier runs."
    )
    header = ["Arm", "Models", "Steps per model", "Time per model", "Own time", "Shared time", "Memory"]
    sheet = Sheet("Time and memory by arm", header, note)
    for arm, models in trials.items():
        if trained := [model["train"] for model in models if "train" in model]:
            shared = sum(each["seconds"] for stage, each in _distinct(models) if stage in _SHARED_STAGES)
            own = sum(each["seconds"] for stage, each in _distinct(models) if stage not in _SHARED_STAGES)
            steps = f"{fmean(each['steps'] for each in trained):,.0f}"
            memory = f"{max(each['peak_memory_gb'] for each in trained):.1f} GB"
            times = map(duration, (own / len(models), own, shared))
            sheet.add_row(arm, f"{len(models):,}", steps, *times, memory)
    return sheet


def _distinct(trials: list[Json]) -> list[tuple[str, Json]]:
    """Each stage's name and record, once for all the trials that share it."""
    return list({each["key"]: (stage, each) for trial in trials for stage, each in trial.items()}.values())


def _runs(view: StudyView, arm: str) -> list[Json]:
    return [run for run in view.data["runs"] if run["arm"] == arm and run["status"] == "finished"]


def _trial(trial: Json, chosen: bool) -> Cell:
    if trial["validation_quality"] is None:
        return Cell(UNDEFINED, "diverged")
    return Cell(number(trial["validation_quality"]), "chosen" if chosen else "")


def _selected(runs: list[Json], label: str) -> Cell:
    training, selected = (
        fmean(run[label][key] if label in run else 0 for run in runs) for key in ("training", "selected")
    )
    return Cell(f"{selected:.1%}", f"{selected / training:.2f} times") if training else Cell(UNDEFINED)


def _text(value: Any) -> str:
    """As a recipe spells it."""
    is_plain = isinstance(value, str) and not any(sign in value for sign in ",:\n")
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
