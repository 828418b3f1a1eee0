"""leaderboard.json as a document."""

from genfair.auditing.views import method, plain
from genfair.auditing.views.leaderboard import tables
from genfair.auditing.views.leaderboard.standings import Standings
from genfair.auditing.views.leaderboard.summary import findings, summary
from genfair.auditing.views.result_view import Json
from genfair.report.document import Document, Section
from genfair.report.wording import paragraph


def leaderboard_document(data: Json) -> Document:
    view = Standings(data)
    first = next(iter(view.attributes), None)
    return Document(
        kind="leaderboard",
        title="Fairness leaderboard",
        subtitle=view.sample,
        findings=findings(view),
        warnings=plain.serious_first(data["warnings"]),
        failed_gates=view.failed_gates,
        brief=[
            *(tables.brief(view, metric, first) for metric in view.leads()),
            tables.clinical_errors(view),
        ],
        footnote="In brackets are the ranks that the data allow. MFD is the mean gap between groups.",
        notes=view.labeler_note(),
        sections=_sections(view),
        summary=summary(view),
    )


def _sections(view: Standings) -> list[Section]:
    ranks = (
        f"In brackets are the ranks that the data allow: a {view.interval}, from resampling the "
        f"{view.unit}s once for all systems. A small gap is worth little where everyone is served badly."
    )
    constant = (
        "The constant output is one of the references, written for every patient. It was chosen by its ROUGE "
        "on these examples, and some other text may score higher."
        if view.constant
        else ""
    )
    facts = [*method.method(view, method.AUDIT_VERDICTS, resampled=True)]
    facts.insert(
        1, ("Correction", "Each system's verdicts are corrected as in an audit of that system alone.")
    )
    for name, record in zip(view.entrants, view.provenance["inputs"], strict=True):
        facts += method.inputs(name, {"inputs": [record]})
    pairs = [(metric, name) for name in view.attributes for metric in view.metrics]
    first = plain.most_telling(view), *view.attributes[:1]  # The first screen has this one.
    plotted = [pair for pair in pairs if pair[0] in view.leads() and pair != first]
    return [
        Section(
            "Standings",
            paragraph(ranks, constant),
            [tables.standing(view, *pair) for pair in pairs or [(metric, None) for metric in view.metrics]],
        ),
        Section(
            "Quality against gap",
            "The lines are each system's own intervals. To tell two systems apart, read their ranks.",
            charts=[tables.quality_against_gap(view, *pair) for pair in plotted],
        ),
        Section("Missed and invented findings", plain.MISSED_AND_INVENTED, [tables.clinical_errors(view)]),
        Section("Scores by group", sheets=[tables.by_group(view, *pair) for pair in pairs]),
        Section("Method and provenance", facts=facts),
    ]
