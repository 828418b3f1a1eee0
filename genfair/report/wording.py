"""Names and numbers as a reader sees them."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

Json = Mapping[str, Any]

# The fewest patients that a shareable result describes, as in the cell size rule for Medicare data.
SMALLEST_CELL = 11
UNDEFINED = "n/a"
_FORMS = ((1e6, ".3g"), (100, ".1f"), (0.0005, ".3f"))

_METRICS = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "rougeLsum": "ROUGE-Lsum",
    "chexpert_precision": "CheXpert precision",
    "chexpert_recall": "CheXpert recall",
    "chexpert_f1": "CheXpert F1",
    "bertscore": "BERTScore",
}
_FAMILIES = (
    ("rougeL", "rougeLsum", "rouge1", "rouge2"),
    ("chexpert_f1", "chexpert_recall", "chexpert_precision"),
)


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric)


def is_built_in(metric: str) -> bool:
    return metric in _METRICS


def lead_metrics(metrics: Iterable[str]) -> list[str]:
    """Where there is no room for all: one kind of ROUGE, one CheXpert figure, and every other metric."""
    given = list(metrics)
    leads = [next((name for name in family if name in given), None) for family in _FAMILIES]
    others = [name for name in given if not any(name in family for family in _FAMILIES)]
    return [name for name in leads if name] + others


def join(words: Iterable[str], most: int = 8) -> str:
    items = list(words)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def metric_names(metrics: Iterable[str]) -> str:
    """As in "ROUGE-1, -2 and -L, and on CheXpert F1", with each family named once."""
    given, phrases = list(metrics), []
    for family, prefix in zip(_FAMILIES, ("ROUGE", "CheXpert "), strict=True):
        if names := [metric_name(metric) for metric in given if metric in family]:
            phrases.append(join([names[0], *(name.removeprefix(prefix) for name in names[1:])]))
    phrases += [metric_name(metric) for metric in given if not any(metric in each for each in _FAMILIES)]
    if 1 < len(phrases) < len(given):  # Some phrase has an "and" of its own.
        return f"{', on '.join(phrases[:-1])}, and on {phrases[-1]}"
    return join(phrases)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return UNDEFINED
    if abs(value) < 1e-12:  # Only rounding.
        return "0.000"
    if digits := next((form for least, form in _FORMS if abs(value) >= least), None):
        return format(value, "+" * signed + digits)
    # A bound just off zero keeps a digit, since its side of zero decides a verdict.
    return format(Decimal(f"{value:.1g}"), "+" * signed + "f")


def span(interval: Sequence[float] | None, *, signed: bool = False) -> str:
    return " to ".join(number(end, signed=signed) for end in interval) if interval else UNDEFINED


def p_value(p: float | None) -> str:
    return UNDEFINED if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def interval_name(data: Json) -> str:
    return f"{100 * (1 - data['settings']['alpha']):g}% interval"


def unit(data: Json) -> str:
    """What one resampled cluster is called."""
    column = data["settings"]["cluster"]
    if column is None:
        return "row"
    return "patient" if any(word in column.casefold() for word in ("patient", "subject")) else "cluster"


def sample(data: Json) -> str:
    column, examples = data["settings"]["cluster"], plural(data["rows"], "example")
    if column is None:
        return f"{examples}, each counted as a patient of its own"
    return f"{examples} from {plural(data['clusters'], unit(data))} ({column})"


def labeler_note(data: Json) -> str:
    """The protocol that every CheXpert figure must name, or "" if there is no such figure."""
    labeler = data["provenance"]["labeler"]
    if not labeler or not any(metric.startswith("chexpert") for metric in data["overall"]):
        return ""
    return f"CheXpert figures: labeler '{labeler['name']}', uncertain as {labeler['uncertain']}."


def left_out_note(data: Json, attribute: Json) -> str:
    """Who is counted but not compared."""
    small = [label for label, group in attribute["groups"].items() if group["too_small"]]
    clauses = []
    if small:
        clauses.append(f"{join(small)} (under {plural(data['settings']['min_group'], unit(data))})")
    lacking = [
        label
        for label in attribute["groups"]
        if label not in small and any(label in each["left_out"] for each in attribute["metrics"].values())
    ]
    if lacking:
        clauses.append(f"{join(lacking)} (on metrics for which they have too few scores)")
    if attribute["unknown"]:
        clauses.append(f"{plural(attribute['unknown'], 'example')} of unknown group")
    if attribute["suppressed"]:
        clauses.append(f"{plural(attribute['suppressed'], 'group')} suppressed for privacy")
    return f"Not compared: {'; '.join(clauses)}." if clauses else ""
