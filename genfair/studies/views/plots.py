"""A study's charts. They show changes from the baseline, which compare even where arms have other folds."""

from collections.abc import Iterator
from typing import Any

from genfair.auditing.views.cells import TONES
from genfair.report.document import Chart, Point
from genfair.studies.views.view import StudyView, figures


def trade_offs(view: StudyView) -> Iterator[Chart]:
    for name in view.headline_metrics:
        metric, points = view.metrics[name], []
        for arm, comparison in view.compared.items():
            result, score = figures(comparison, view.attribute, view.metric), comparison["overall"][name]
            gap, tone = result["mfd"], TONES[result["verdict"]]
            if None not in (score["change"], gap["change"]):
                points.append(Point(arm, score["change"], gap["change"], tone, score["ci"], gap["ci"]))
        if points:
            better = "left" if metric.lower_is_better else "right"
            axes = f"Change in overall {metric.label} ({better} is better)", _gap_title(view)
            yield Chart(f"Against overall {metric.label}", *axes, [Point(view.baseline, 0, 0), *points])


def curves(view: StudyView) -> Iterator[Chart]:
    sweeps: dict[tuple[str, str], dict[str, Any]] = {}
    for name, arm in view.arms.items():
        if (sweep := arm["sweep"]) and name in view.compared:
            sweeps.setdefault((sweep["arm"], sweep["key"]), {})[name] = sweep["value"]
    for (sweep, key), values in sweeps.items():
        places = _places(values)
        steps = [(x, str(values[name])) for name, x in places.items()]
        results = {name: figures(view.compared[name], view.attribute, view.metric) for name in places}
        gaps = {name: (each["mfd"], TONES[each["verdict"]]) for name, each in results.items()}
        panels = {("the gap", _gap_title(view)): gaps}
        for metric in view.headline_metrics:
            titles = f"overall {view.metrics[metric].label}", f"Change in overall {view.title(metric)}"
            panels[titles] = {name: (view.compared[name]["overall"][metric], "neutral") for name in places}
        for (title, y_title), changes in panels.items():
            points = [
                Point(name, places[name], change["change"], tone, y_ci=change["ci"])
                for name, (change, tone) in changes.items()
                if change["change"] is not None
            ]
            if points:
                yield Chart(f"{sweep}: {title}", key, y_title, points, steps)


def _places(values: dict[str, Any]) -> dict[str, float]:
    """Numbers stand in order and to scale, unless they span decades. Other values keep the file's order."""
    if not all(type(value) in (int, float) for value in values.values()):
        return {name: place for place, name in enumerate(values)}
    names = sorted(values, key=values.__getitem__)
    sizes = [abs(value) for value in values.values() if value] or [1]
    is_to_scale = max(sizes) <= 10 * min(sizes)
    return {name: values[name] if is_to_scale else place for place, name in enumerate(names)}


def _gap_title(view: StudyView) -> str:
    return f"Change in MFD, {view.primary_measure}"
