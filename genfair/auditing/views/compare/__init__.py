"""compare.json as a document."""

from genfair.auditing.views import method, plain
from genfair.auditing.views.compare import changes, summary
from genfair.auditing.views.compare.next_step import next_step
from genfair.auditing.views.compare.verdicts import findings
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Document, Section, Summary
from genfair.report.wording import paragraph, plural


def comparison_document(data: Json) -> Document:
    view = ResultView(data)
    names = [name for name, attribute in data["attributes"].items() if attribute["groups"]]
    brief = [changes.overall(view), changes.dropped(view)]
    for name in names:
        brief += changes.brief(view, name)
    return Document(
        kind="compare",
        title="Fairness comparison",
        subtitle=_subtitle(view),
        findings=findings(view),
        warnings=plain.serious_first(data["warnings"]),
        failed_gates=view.failed_gates,
        brief=brief,
        footnote=paragraph(
            summary.sides("the baseline", "the treated system"), plain.MFD_TERM if names else ""
        ),
        notes=view.labeler_note(),
        sections=_sections(view, names),
        summary=plain.with_terms(view, _summary(view)),
    )


def _subtitle(view: ResultView) -> str:
    if view.settings.get("unpaired"):
        before, after = (view.data["sides"][side]["rows"] for side in ("baseline", "treated"))
        return f"{plural(before, 'example')} before and {after:,} after, unpaired"
    runs = " and ".join(plural(count, f"{side} run") for side, count in view.data["seeds"].items())
    return f"{runs}, on {view.sample}"


def _summary(view: ResultView) -> Summary:
    before, after = (plain.system_name(view.provenance[side]) for side in ("baseline", "treated"))
    system = plain.with_examples(view, f"{after} against {before}")
    terms = summary.sides(before, after)
    if (change := summary.Change.most_pressing(view)) is None:
        return Summary(system, *summary.without_groups(view), next_step(view, change), terms=terms)
    answers = [
        *summary.answers(change),
        *plain.what_else(*summary.other_tests(change), *summary.caveats(change)),
    ]
    return Summary(
        system, summary.headline(change), answers, next_step(view, change), summary.chart(change), terms
    )


def _sections(view: ResultView, names: list[str]) -> list[Section]:
    facts = [
        *method.method(view, method.COMPARISON_VERDICTS, resampled=False),
        *method.inputs("Baseline", view.provenance["baseline"]),
        *method.inputs("Treated", view.provenance["treated"]),
    ]
    return [
        Section(
            "Did the gap narrow?",
            f"{plain.MFD_TERM} A dot is its change from the baseline "
            "(before) to the treated system (after), and its line is the range that the data allow. A brown "
            "triangle is a gap that narrowed while a group got worse.",
            [sheet for name in names for sheet in changes.gap_plots(view, name)],
        ),
        Section(
            "Who gained, and who paid?",
            "A gap can narrow because the better served get worse. The shaded band is "
            f"{view.margin(view.metrics)}. A change that its interval shows is a blue square if it is for "
            "the better, and an orange diamond if it is for the worse.",
            [changes.overall(view), *(sheet for name in names for sheet in changes.group_plots(view, name))],
        ),
        Section(
            "Seeds",
            "Scores are averaged over seeds before MFD is taken, and their spread widens every interval.",
            [changes.seeds(view, metric) for metric in view.leads() if max(view.data["seeds"].values()) > 1],
        ),
        Section(
            "Dropped examples", "Only examples that every file has are compared.", [changes.dropped(view)]
        ),
        Section("Method and provenance", facts=facts),
    ]
