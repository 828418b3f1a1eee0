"""audit.json as a document."""

from genfair.auditing.views import method, plain
from genfair.auditing.views.audit import discovered, errors, gaps
from genfair.auditing.views.audit.summary import summary
from genfair.auditing.views.audit.verdicts import findings
from genfair.auditing.views.finish_reasons import finish_reasons_section
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Document, Finding, Section
from genfair.report.wording import paragraph


def audit_document(data: Json) -> Document:
    view = ResultView(data)
    names = [name for name, attribute in data["attributes"].items() if attribute["groups"]]
    brief = [gaps.overall(view)]
    for name in names:
        brief += [gaps.scores(view, name, brief=True), gaps.brief_gaps(view, name)]
    return Document(
        kind="audit",
        title="Fairness audit",
        subtitle=view.sample,
        findings=_findings(view),
        warnings=plain.serious_first(data["warnings"]),
        failed_gates=view.failed_gates,
        brief=brief,
        footnote=plain.MFD_TERM if data["attributes"] else "",
        notes=view.labeler_note(),
        sections=_sections(view, names),
        summary=summary(view),
    )


def _findings(view: ResultView) -> list[Finding]:
    if (search := discovered.finding(view)) is None:
        return findings(view)
    return [*findings(view), search] if view.data["attributes"] else [search]


def _sections(view: ResultView, names: list[str]) -> list[Section]:
    lower = [name for name, metric in view.metrics.items() if metric.lower_is_better]
    better = f"Higher is better, except on {view.names(lower)}." if lower else "Higher is better."
    if len(lower) == len(view.metrics):
        better = "Lower is better."
    constant = "A model should beat the best constant output: one reference, written for every patient."
    facts = method.method(view, method.AUDIT_VERDICTS, resampled=True)
    return [
        Section(
            "Gaps between groups",
            "A dot is the first group's score less the second's, and its line is the range that the data "
            f"allow. The shaded band is {view.margin(view.metrics)}. A gap is an orange diamond where it is "
            "beyond chance, and a blue square where its whole line lies in the band.",
            [sheet for name in names for sheet in gaps.forests(view, name)],
        ),
        discovered.section(view),
        Section(
            "Scores",
            paragraph(better, constant if view.data["constant_output"] else ""),
            [gaps.overall(view), *(gaps.scores(view, name) for name in names)],
        ),
        finish_reasons_section(view.data),
        Section(
            "Intersections",
            "The darker a cell, the further its score is from the best. Shading is not a test.",
            [sheet for name in names for sheet in gaps.grids(view, name)],
        ),
        Section(
            "Missed and invented findings",
            plain.MISSED_AND_INVENTED,
            list(errors.clinical(view)) if view.data["clinical"] else [],
        ),
        Section(
            "Worst cases",
            "Look these up and read them. This page holds no patient text.",
            [errors.worst_cases(view)] if view.data["worst_cases"] else [],
        ),
        Section(
            "Tests",
            f"{plain.MFD_TERM} Chance MFD is what groups of these "
            "sizes would show with no true gap. Wasserstein and random pairing compare single examples, "
            "paired by rank or at random, and give no verdict. A metric that pools its counts has neither.",
            [table(view, name) for name in names for table in (gaps.gaps, gaps.patients_needed)],
        ),
        Section("Method and provenance", facts=[*facts, *method.inputs("Input", view.provenance)]),
    ]
