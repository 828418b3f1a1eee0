"""study.json as a document."""

from genfair.auditing.views import method, plain
from genfair.auditing.views.compare import changes
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Document, Section, Sheet
from genfair.report.wording import paragraph, plural
from genfair.studies.views import arms, plots, training
from genfair.studies.views.gap_sources import gap_sources
from genfair.studies.views.summary import summary
from genfair.studies.views.verdicts import findings
from genfair.studies.views.view import StudyView

_VERDICTS = (
    f"{method.COMPARISON_VERDICTS} The primary test stands alone, and all others are corrected together. "
    "Whether an arm has a gap is judged as in an audit of that arm alone, on its mean over the seeds."
)
_EXPLORATORY = "An exploratory arm meets the baseline on fewer runs, so it can suggest, but not settle."


def study_document(data: Json) -> Document:
    view = StudyView(data)
    parts = [plural(len(view.arms), "arm"), plural(len(data["seeds"]), "seed")]
    if data["folds"]:
        parts.append(plural(data["folds"], "fold"))
    split = "validation data: " if data["split"] == "validation" else ""
    return Document(
        kind="study",
        title=f"Study '{data['name']}'",
        subtitle=f"{', '.join(parts)}, on {split}{view.sample}",
        findings=list(findings(view)),
        warnings=plain.serious_first(data["warnings"]),
        failed_gates=[],
        brief=[arms.brief(view, metric) for metric in view.headline_metrics if view.results],
        footnote="A verdict is on the change in MFD from the baseline above it." if view.compared else "",
        notes=view.labeler_note(),
        sections=[*(_results(view) if view.results else []), *_training(view)],
        summary=summary(view),
    )


def _results(view: StudyView) -> list[Section]:
    question = view.primary_measure
    has_exploratory = any(arm["exploratory"] for arm in view.arms.values())
    sections = [
        Section(
            "The arms",
            paragraph(plain.MFD_TERM, _EXPLORATORY if has_exploratory else ""),
            arms.tables(view, view.attribute, view.metric),
        ),
        Section(
            "The gap against quality",
            f"Each arm's change from {view.baseline}, with its intervals. A point that is lower has a "
            f"narrower gap in {question}.",
            charts=list(plots.trade_offs(view)),
        ),
        Section("Sweeps", f"Changes from {view.baseline}.", charts=list(plots.curves(view))),
        *gap_sources(view),
        Section(
            f"{view.treated} against {view.baseline}",
            f"Before is {view.baseline}, and after is {view.treated}. Only {question} was named beforehand.",
            _primary(view),
        ),
        Section(
            "Folds and seeds",
            "A seed's folds are pooled. Scores are averaged over seeds before MFD is taken, and their "
            "spread widens the interval of every change.",
            [arms.by_fold(view), arms.by_seed(view)],
        ),
    ]
    for name in view.data["attributes"]:
        others = [metric for metric in view.metrics if (name, metric) != (view.attribute, view.metric)]
        sheets = [sheet for metric in others for sheet in arms.tables(view, name, metric)]
        sections.append(Section(f"Every arm and metric, by {name}", sheets=sheets, plots_sheets=False))
    return sections


def _primary(view: StudyView) -> list[Sheet]:
    if (data := view.primary()) is None:
        return []
    primary, name = ResultView(data), view.attribute
    return [*changes.gap_plots(primary, name), changes.overall(primary), *changes.group_plots(primary, name)]


def _training(view: StudyView) -> list[Section]:
    return [
        Section(
            "Who gets selected",
            "The examples on which steps were taken, whatever weight each had in its step.",
            list(training.selection(view)),
        ),
        Section(
            "Hyperparameters",
            f"The table has each arm's own settings, and the list has all that {view.baseline} sets.",
            [training.differences(view)],
            list(training.settings(view)),
        ),
        Section(
            "Tuning",
            "Every run tries the same values, and keeps the best by overall quality on its validation split.",
            [training.tuning(view)] if view.data["tune"] else [],
        ),
        Section("Cost", sheets=[training.cost(view)]),
        Section("Method", facts=list(method.method(view, _VERDICTS, resampled=True))),
    ]
