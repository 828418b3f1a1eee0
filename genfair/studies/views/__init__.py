"""study.json as a document."""

from genfair.auditing.views import method
from genfair.auditing.views.compare import changes
from genfair.report.document import Document, Section, Sheet
from genfair.report.wording import Json, labeler_note, plural, sample
from genfair.studies.views import arms, plots, training
from genfair.studies.views.verdicts import findings
from genfair.studies.views.view import View, measure_name

_VERDICTS = (
    f"{method.COMPARISON_VERDICTS} The primary test stands alone, and all others are corrected together. "
    "Whether an arm has a gap is judged as in an audit of that arm alone, on its mean over the seeds."
)


def study_document(data: Json) -> Document:
    view = View(data)
    parts = [plural(len(view.arms), "arm"), plural(len(data["seeds"]), "seed")]
    parts += [plural(data["folds"], "fold")] if data["folds"] else []
    sections = [*(_results(view) if view.lines else []), *_training(view)]
    return Document(
        kind="study",
        title=f"Study '{data['name']}'" + ", on validation data" * (data["split"] == "validation"),
        subtitle=f"{', '.join(parts)}, on {sample(data)}",
        findings=findings(view),
        warnings=data["warnings"],
        failed_gates=[],
        brief=[arms.brief(view, metric) for metric in view.leads if view.lines],
        footnote="A verdict is on the change in MFD from the baseline above it." if view.compared else "",
        protocol=labeler_note({**data, "overall": view.metrics}),
        sections=[each for each in sections if each.sheets or each.facts or each.charts],
    )


def _results(view: View) -> list[Section]:
    question = measure_name(view.attribute, view.metric)
    return [
        Section(
            "The arms",
            "MFD is the mean absolute gap over all pairs of groups. An exploratory arm has fewer runs, and "
            "meets the baseline on those alone: it can suggest, but not settle.",
            _tables(view, view.attribute, view.metric),
        ),
        Section(
            "The gap against quality",
            f"Each arm's change from {view.baseline}, with its intervals. Lower is a narrower gap in "
            f"{question}, and further right is a better overall score.",
            charts=list(plots.trade_offs(view)),
        ),
        Section("Sweeps", f"Changes from {view.baseline}.", charts=list(plots.curves(view))),
        Section(
            f"{view.treated} against {view.baseline}",
            f"Before is {view.baseline}, and after is {view.treated}. Only {question} was named beforehand.",
            _primary(view),
        ),
        Section(
            "Folds and seeds",
            "A seed's folds are pooled. Scores are averaged over seeds before MFD is taken, and their "
            "spread widens the interval of every change.",
            [*arms.by_fold(view), *arms.by_seed(view)],
        ),
        *(
            Section(
                f"Every arm and metric, by {name}",
                sheets=[
                    sheet
                    for metric in view.metrics
                    if (name, metric) != (view.attribute, view.metric)
                    for sheet in _tables(view, name, metric)
                ],
                folded=True,
            )
            for name in view.data["attributes"]
        ),
    ]


def _tables(view: View, name: str, metric: str) -> list[Sheet]:
    sheets = [
        arms.levels(view, name, metric),
        arms.changes(view, name, metric),
        *arms.groups(view, name, metric),
        arms.pairings(view, name, metric),
    ]
    return [sheet for sheet in sheets if sheet.rows]


def _primary(view: View) -> list[Sheet]:
    data, name = view.primary(), view.attribute
    if data is None:
        return []
    return [*changes.gap_plots(data, name), changes.overall(data), *changes.group_plots(data, name)]


def _training(view: View) -> list[Section]:
    return [
        Section(
            "Who gets selected",
            "The examples on which steps were taken, whatever weight each had in its step.",
            list(training.selection(view)),
        ),
        Section(
            "Hyperparameters",
            f"The table has each arm's own, and the list all of {view.baseline}'s.",
            [training.differences(view)],
            list(training.settings(view)),
        ),
        Section(
            "Tuning",
            "Every run tries the same values, and keeps the best by overall quality on its validation split.",
            list(training.tuning(view)),
        ),
        Section("Cost", sheets=list(training.cost(view))),
        Section("Method", facts=list(method.method(view.data, _VERDICTS, resampled=True))),
    ]
