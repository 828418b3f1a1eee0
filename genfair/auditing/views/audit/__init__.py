"""audit.json as a document."""

from genfair.auditing.views import method
from genfair.auditing.views.audit import errors, gaps
from genfair.auditing.views.audit.verdicts import findings
from genfair.report.document import Document, Section
from genfair.report.wording import Json, labeler_note, sample


def audit_document(data: Json) -> Document:
    brief = [gaps.overall(data)]
    for name, attribute in data["attributes"].items():
        if attribute["groups"]:
            brief += [gaps.scores(data, name, brief=True), gaps.brief_gaps(data, name)]
    glossary = "MFD is the mean gap between groups." if data["attributes"] else ""
    return Document(
        kind="audit",
        title="Fairness audit",
        subtitle=sample(data),
        findings=findings(data),
        warnings=data["warnings"],
        failed_gates=[failure["message"] for failure in data["failed_gates"]],
        brief=brief,
        footnote=glossary,
        protocol=labeler_note(data),
        sections=[section for section in _sections(data) if section.sheets or section.facts],
    )


def _sections(data: Json) -> list[Section]:
    names = [name for name, attribute in data["attributes"].items() if attribute["groups"]]
    labeler, margin = labeler_note(data), data["settings"]["margin"]
    constant = "A model should beat the best constant output: one reference, written for every patient."
    return [
        Section(
            "Gaps between groups",
            "A dot is one group's score less another's, and its line is the range that the data allow. The "
            f"shaded band is the margin of {margin:g}. A gap is red where it is beyond chance, and green "
            f"where its whole line lies in the band. {labeler}",
            [sheet for name in names for sheet in gaps.forests(data, name)],
        ),
        Section(
            "Scores",
            f"Higher is better. {constant if data['constant_output'] else ''} {labeler}",
            [gaps.overall(data), *(sheet for name in names for sheet in gaps.scores(data, name).split(7))],
        ),
        Section(
            "Intersections",
            f"The darker a cell, the further it falls below the best. Shading is not a test. {labeler}",
            [sheet for name in names for sheet in gaps.grids(data, name)],
        ),
        Section(
            "Missed and invented findings",
            "Missed: the reference states an observation and the output does not. Invented: the output "
            "states one that the reference does not. A program read both texts, and makes errors of its "
            "own.",
            list(errors.clinical(data)) if data["clinical"] else [],
        ),
        Section(
            "Worst cases",
            "Look these up and read them. This page holds no patient text.",
            [errors.worst_cases(data)] if data["worst_cases"] else [],
        ),
        Section(
            "Tests",
            "MFD is the mean absolute gap over all pairs of groups, and chance MFD is what groups of these "
            "sizes would show with no true gap. Wasserstein and random pairing compare single examples, "
            f"paired by rank or at random, and give no verdict. {labeler}",
            [gaps.gaps(data, name) for name in names],
        ),
        Section(
            "Method and provenance",
            facts=[
                *method.method(data, method.AUDIT_VERDICTS, resampled=True),
                *method.inputs("", data["provenance"]),
            ],
        ),
    ]
