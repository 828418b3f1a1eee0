"""The plain words that first screens share, for a reader who knows medicine and not these metrics."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from genfair.auditing.views.result_view import Json, ResultView
from genfair.metrics import clinical
from genfair.report.document import Answer, Summary
from genfair.report.wording import join, number, p_value, paragraph, plural

HOW_GOOD, HOW_SURE, CASE_MIX = "How good is it for anyone?", "How sure is that?", "Is it case mix?"
WHO = "Who is served worse?"
MFD_TERM = "MFD, the Metric-aware Fairness Difference, is the mean gap over all pairs of groups."
MIX_NOT_CHECKED = Answer(CASE_MIX, "Not checked.", "Some groups may have harder cases than others.")
MISSED_AND_INVENTED = (
    "Missed: the reference states an observation and the output does not. Invented: the output states one "
    "that the reference does not. A program read both texts, and makes errors of its own."
)
NAME_GROUPS = "Name a column of groups as COLUMN, such as sex, or age:40,65 for bands of age."

FEW = 20  # Under this many, a share would say more than its counts do.

_GLOSSES = {
    "ROUGE": "wording shared with the reference",
    "BLEU": "wording shared with the reference",
    "cider": "rare wording shared with the reference",
    "bertscore": "likeness to the reference in meaning",
    "term_f1": "agreement with the reference's terms",
    "chexpert_recall": "the share of chest observations found",
    "chexpert_precision": "the share of its chest observations that are right",
    "chexpert_findings_f1": "agreement on abnormal chest findings",
    "CheXpert": "agreement on chest observations",
}
_FEW_FINDINGS = "of the references state a chest finding"
# A result stores its warnings as sentences. Those with these words change its reading, the first ones most.
_SERIOUS = (
    "provisional",
    "equals its reference",
    "got no answer (",
    "also in training",
    "Training rows",
    "do not speak for new patients",
    "its passes show little",
    "does not fail overall",
    "collapsed to templates",
    "One constant output",
    "look like different systems",
    "when the first test scores",
    "flatter",
    "too narrow",
    "luck between seeds is understated",
    "can pass the correction",
    "that the default margin is for",
    "token limit",
    _FEW_FINDINGS,
    "cannot tokenise",
    "more rows without a score",
    "strata that all groups share",
)


def with_terms(view: ResultView, summary: Summary) -> Summary:
    """Adds the terms that this first screen uses, and has no room to explain where they stand."""
    parts = (f"{each.question} {each.lead} {each.text}" for each in summary.answers)
    said, rouge = paragraph(summary.verdict.claim, summary.verdict.detail, *parts), _GLOSSES["ROUGE"]
    terms = paragraph(
        summary.terms,
        "A seed is one repeat of the training." if "seed" in f"{said} {summary.next_step.text}" else "",
        "A reference is the text that an output is scored against." if view.settings["metric"] else "",
        "A program read the findings from both, and makes errors of its own." if has_findings(view) else "",
        f"ROUGE measures the {rouge}." if "ROUGE" in said and rouge not in said else "",
        ""
        if view.unit in ("row", "patient")
        else f"Rows with the same '{view.settings['cluster']}' are not independent, so they count as one.",
        "Case mix is the kinds of case that a group has." if "case mix" in said.lower() else "",
        MFD_TERM if "MFD" in said else "",
    )
    return replace(summary, terms=terms)


def what_else(*sentences: str) -> list[Answer]:
    return [Answer("What else?", "", text)] if (text := paragraph(*sentences)) else []


def serious_first(warnings: Iterable[str]) -> list[str]:
    """One of each serious kind, so that a warning on every run crowds out no other. Then all the rest."""
    given = list(warnings)
    firsts = (next((each for each in given if words in each), "") for words in _SERIOUS)
    return list(dict.fromkeys([*filter(None, firsts), *given]))


def has_findings(view: ResultView) -> bool:
    """Whether chest findings were read, and the references have enough of them to mean something."""
    is_labelled = any(metric.family == clinical.FAMILY for metric in view.metrics.values())
    return is_labelled and not any(_FEW_FINDINGS in warning for warning in view.data["warnings"])


def most_telling(view: ResultView, metrics: Iterable[str] = ()) -> str:
    """The metric to quote: the user's own, or else one of findings, or else one of wording."""

    def rank(name: str) -> int:
        if view.metrics[name].family == clinical.FAMILY:
            return 1 if has_findings(view) else 3
        return 0 if view.metrics[name].source else 2

    return min(view.leads(metrics), key=rank)


def gloss(view: ResultView, name: str, *, with_range: bool = True) -> str:
    """As in "ROUGE-L (wording shared with the reference, from 0 to 1)"."""
    metric = view.metrics[name]
    meaning = "" if metric.source else _GLOSSES.get(name, _GLOSSES.get(metric.family, ""))
    parts = [meaning] if meaning else []
    if metric.range and with_range:
        parts.append("from {:g} to {:g}".format(*metric.range))
    if metric.lower_is_better:
        parts.append("lower is better")
    return f"{metric.label} ({', '.join(parts)})" if parts else metric.label


def on_metrics(view: ResultView, metrics: Sequence[str]) -> str:
    """As in " on ROUGE-L", or nothing where these are all the metrics."""
    return "" if len(metrics) == len(view.metrics) else f" on {view.names(metrics)}"


def agreement(view: ResultView, metrics: Sequence[str]) -> str:
    """How many metrics reach the headline's verdict."""
    if (count := len(view.metrics)) == 1:
        return ""
    if len(metrics) == count:
        return f"{'Both' if count == 2 else f'All {count}'} metrics agree."
    return f"It shows on {len(metrics)} of {count} metrics."


def corrected_p(result: Json, tests: int) -> str:
    text = p_value(result["p_holm"])
    p = f"p {'<' if '<' in text else '='} {text.lstrip('<')}"
    return f"{p}, corrected for {tests} tests" if tests > 1 else p


def in_ten(share: float) -> str:
    """As in "about 8 in 10". Near either end a tenth is too coarse, and "all" or "no" must be exact."""
    if share in (0, 1):
        return "all" if share else "no"
    if 0.095 <= share <= 0.905:
        return f"about {round(10 * share)} in 10"
    count = round(100 * share)
    return {0: "under 1 in 100", 100: "over 99 in 100"}.get(count, f"about {count} in 100")


def of_findings(count: float, stated: float) -> str:
    """As in "about 8 in 10 findings", or "1 of the 2 findings" where they are few."""
    if stated < FEW:
        return f"{count:.0f} of the {plural(round(stated), 'finding')}"
    return f"{in_ten(count / stated)} findings"


def about(count: int) -> int:
    """Rounded to two digits."""
    return round(count, 2 - len(str(count)))


def constant_output(view: ResultView, overall: Json) -> tuple[str, bool]:
    """A sentence on one fixed text for everyone, and whether that does as well as these `overall` scores."""
    # That of two samples is scored on both together, so it is no measure for either.
    if not (constant := view.data["constant_output"]) or view.settings.get("unpaired"):
        return "", False
    name = view.leads(constant)[0]
    if overall[name] is None:
        return "", False
    label, own, fixed = view.metrics[name].label, number(overall[name]), number(constant[name])
    if constant[name] >= overall[name]:
        how = "as well" if fixed == own else "better"
        return f"One fixed text for everyone does {how} on {label}: {fixed}, against its {own}.", True
    return f"One fixed text for everyone would score {fixed} on {label}.", False


def system_name(origin: Json) -> str:
    """The model, if it is known, and the files of its outputs."""
    names = (short_path(each["file"]) if each["file"] else "a DataFrame" for each in origin["inputs"])
    outputs, model = join(dict.fromkeys(names), most=2), (origin.get("model") or {}).get("name")
    return f"{model_name(model)} ({outputs})" if model else outputs


def model_name(name: str) -> str:
    return PurePath(name).name if PurePath(name).is_absolute() else str(name)


def with_examples(view: ResultView, system: str) -> str:
    examples = view.settings.get("examples")
    return f"{system} on {short_path(examples)}" if examples else system


def short_path(file: str) -> str:
    """Many files have the same name, and are known by their folder."""
    path = PurePath(file)
    if path.name == "predictions.jsonl" and path.parent.name:
        return path.parent.name
    return PurePath(*path.parts[-2:]).as_posix() if path.stem in ("predictions", "examples") else path.name


def quoted(names: Iterable[str], most: int = 4) -> str:
    return join((f"'{name}'" for name in names), most)
