"""How a result was reached, and from what."""

from collections.abc import Iterator

from genfair.report.wording import SMALLEST_CELL, Json, interval_name, join, plural, unit

Fact = tuple[str, str]

AUDIT_VERDICTS = (
    "Gap: the test's p is under {alpha:g}, after Holm's correction over every attribute and metric. "
    "Equivalent: every gap is shown to lie within {margin:g}. Inconclusive: neither is shown."
)
COMPARISON_VERDICTS = (
    "Fairer: MFD fell, the baseline's worst group rose, and no group lost more than {margin:g}. Levelled "
    "down: MFD fell, and so did some group. Narrowed: MFD fell. Less fair: MFD rose. Each clause must be "
    "shown by an interval, and the change in MFD must pass Holm's correction at {alpha:g}. Otherwise: "
    "inconclusive."
)
_TRAINING = ("method", "gamma", "margin", "rank_weight", "candidates", "seed")


def method(data: Json, verdicts: str, *, resampled: bool) -> Iterator[Fact]:
    settings, provenance = data["settings"], data["provenance"]
    yield "Verdicts", verdicts.format(**settings)
    yield (
        "Intervals",
        f"{interval_name(data)}s, with the {unit(data)} as the unit. Groups of fewer than "
        f"{plural(settings['min_group'], unit(data))} are shown but not compared."
        + (f" Resamples: {settings['resamples']:,}. Seed: {settings['seed']}." if resampled else ""),
    )
    if any(metric.startswith("rouge") for metric in settings["metric"]):
        yield "ROUGE", "The words that an output shares with its reference: F1 with stemming, from 0 to 1."
    if labeler := provenance["labeler"]:
        version = f"version {labeler['version']}"
        reader = f"CheXbert ({version})"
        if labeler["name"] == "rules":
            reader = f"GenFair's own rules ({version}), not the Stanford labeler"
        yield (
            "CheXpert",
            f"Agreement on 14 chest observations, from counts pooled in each group. Read by {reader}, "
            f"with uncertain as {labeler['uncertain']}.",
        )
    if provenance["bertscore_model"]:
        yield "BERTScore", f"F1 by {provenance['bertscore_model']}, with no rescaling."
    if settings["score"]:
        yield "Given scores", f"{join(settings['score'])}: computed elsewhere, and read as higher is better."
    if settings["adjust"]:
        yield (
            "Case mix",
            f"Every group is reweighted to one mix of {join(settings['adjust'])}, on the strata that all "
            "share. This says where a gap comes from, not that it is harmless. Verdicts rest on the raw "
            "gaps.",
        )
    if gates := [
        *settings["fail_on"],
        *(f"floor {name}={floor:g}" for name, floor in settings["floor"].items()),
    ]:
        yield "Gates", f"{join(gates)}: {'failed' if data['failed_gates'] else 'passed'}."
    if settings["shareable"]:
        yield "Shareable", f"Aggregates only. Cells of fewer than {SMALLEST_CELL} patients are suppressed."
    libraries = ", ".join(f"{name} {version}" for name, version in provenance["libraries"].items())
    yield "Software", f"GenFair {provenance['genfair']} ({libraries})"


def inputs(side: str, origin: Json) -> Iterator[Fact]:
    """Each file, with the model and settings that made it."""
    for position, each in enumerate(origin["inputs"], 1):
        title = (side or "Input") + (f" {position}" if len(origin["inputs"]) > 1 else "")
        lines = [f"{each['file']} (SHA-256 {each['sha256'][:12]})" if each["sha256"] else "A DataFrame"]
        model, training = each["model"] or {}, each["training"] or {}
        lines.append(
            f"Model: {model.get('name') or 'unknown'}"
            + (f" ({str(model['hash'])[:12]})" if model.get("hash") else "")
        )
        lines.append(f"Training: {_settings({key: training.get(key) for key in _TRAINING})}")
        lines.append(f"Generation: {_settings(each['generation'] or {})}")
        yield title, "\n".join(lines)


def _settings(values: Json) -> str:
    known = [f"{key.replace('_', ' ')} {value}" for key, value in values.items() if value is not None]
    return ", ".join(known) or "unknown"
