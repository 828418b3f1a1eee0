"""How a result was reached, and from what."""

from collections.abc import Iterator

from genfair.auditing.sharing import SMALLEST_CELL
from genfair.auditing.views.metrics import RecordedMetric
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.wording import join, paragraph

Fact = tuple[str, str]

AUDIT_VERDICTS = (
    "Gap: the test's p is under {alpha:g}, after Holm's correction over every attribute and metric. "
    "Equivalent: every gap is shown to lie within the metric's margin. Inconclusive: neither is shown."
)
COMPARISON_VERDICTS = (
    "Fairer: MFD fell, the baseline's worst group got better, and no group got worse by more than the "
    "metric's margin. Levelled down: MFD fell, and some group got worse. Narrowed: MFD fell. Less fair: MFD "
    "rose. Each clause must be shown by an interval, and the change in MFD must pass Holm's correction at "
    "{alpha:g}. Otherwise the verdict is inconclusive."
)
_LABELERS = {
    "rules": "GenFair's own rules (version {}), not the Stanford labeler",
    "chexbert": "CheXbert (version {})",
}
_TRAINING = ("method", "loss", "gamma", "margin", "rank_weight", "candidates", "seed")


def method(view: ResultView, verdicts: str, *, resampled: bool) -> Iterator[Fact]:
    settings = view.settings
    yield "Verdicts", verdicts.format(**settings)
    intervals = paragraph(
        f"{view.interval}s, with the {view.unit} as the unit.",
        f"Groups of fewer than {view.smallest_group} are shown but not compared.",
        f"Resamples: {settings['resamples']:,}. Seed: {settings['seed']}." if resampled else "",
    )
    yield "Intervals", intervals
    yield from metrics(view, with_margins=True)
    if view.provenance["labeler"]:
        yield labeler(view)
    if settings["adjust"]:
        yield (
            "Case mix",
            f"Every group is reweighted to one mix of {join(settings['adjust'])}, on the strata that all "
            "share. This says where a gap comes from, not that it is harmless. Verdicts rest on the raw "
            "gaps.",
        )
    limits = [
        f"{'ceiling' if view.metrics[name].lower_is_better else 'floor'} {name}={limit:g}"
        for name, limit in settings["floor"].items()
    ]
    if gates := [*settings["fail_on"], *limits]:
        yield "Gates", f"{join(gates)}: {'failed' if view.failed_gates else 'passed'}."
    if settings["shareable"]:
        yield "Shareable", f"Aggregates only. Cells of fewer than {SMALLEST_CELL} patients are suppressed."
    yield software(view)


def metrics(view: ResultView, *, with_margins: bool) -> Iterator[Fact]:
    """Metrics that have the same account share one entry."""
    accounts: dict[str, list[str]] = {}
    for name, metric in view.metrics.items():
        margin = f"The margin is {metric.margin:g}." if with_margins else ""
        accounts.setdefault(paragraph(*_account(metric, view), margin), []).append(name)
    for account, names in accounts.items():
        yield view.names(names), account


def _account(metric: RecordedMetric, view: ResultView) -> Iterator[str]:
    yield metric.description
    if metric.source:
        yield "It was read from a column." if metric.source == "column" else f"Its source is {metric.source}."
    if isinstance(metric.identity, dict) and metric.identity != view.provenance["labeler"]:
        yield f"It is identified by {key_values(metric.identity)}."
    elif isinstance(metric.identity, str):
        yield f"It was computed with {metric.identity}."
    better = "lower" if metric.lower_is_better else "higher"
    yield f"A {better} score is {'taken to be ' if metric.source else ''}better."
    if metric.range:
        yield "The range is {:g} to {:g}.".format(*metric.range)


def labeler(view: ResultView) -> Fact:
    name, version, uncertain = (view.provenance["labeler"][key] for key in ("name", "version", "uncertain"))
    reader = f"your function {name} (SHA-256 {version[:12]})"
    if name in _LABELERS:
        reader = _LABELERS[name].format(version)
    return "Labeler", f"Chest observations are read by {reader}, with uncertain as {uncertain}."


def software(view: ResultView) -> Fact:
    libraries = ", ".join(f"{name} {version}" for name, version in view.provenance["libraries"].items())
    return "Software", f"GenFair {view.provenance['genfair']} ({libraries})"


def inputs(title: str, origin: Json) -> Iterator[Fact]:
    """Each file, with the model and settings that made it."""
    for position, each in enumerate(origin["inputs"], 1):
        training = each["training"] or {}
        lines = [
            f"{each['file']} (SHA-256 {each['sha256'][:12]})" if each["sha256"] else "A DataFrame",
            f"Model: {name_and_hash(each['model'] or {})}",
            f"Training: {key_values({key: training.get(key) for key in _TRAINING})}",
            f"Generation: {key_values(each['generation'] or {})}",
        ]
        yield f"{title} {position}" if len(origin["inputs"]) > 1 else title, "\n".join(lines)


def name_and_hash(record: Json) -> str:
    name = record.get("name") or "unknown"
    if record.get("url"):
        return f"{name} at {record['url']}"
    return f"{name} ({str(record['hash'])[:12]})" if record.get("hash") else name


def key_values(values: Json) -> str:
    known = [
        f"SHA-256 {value[:12]}" if key == "sha256" else f"{key.replace('_', ' ')} {value}"
        for key, value in values.items()
        if value is not None
    ]
    return ", ".join(known) or "unknown"
