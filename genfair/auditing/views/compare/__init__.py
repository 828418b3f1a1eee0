"""compare.json as a document."""

from genfair.auditing.views import method
from genfair.auditing.views.compare import changes
from genfair.auditing.views.compare.verdicts import findings
from genfair.report.document import Document, Section
from genfair.report.wording import Json, labeler_note, plural, sample


def comparison_document(data: Json) -> Document:
    names = [name for name, attribute in data["attributes"].items() if attribute["groups"]]
    brief = [changes.overall(data), *changes.dropped(data)]
    for name in names:
        brief += [changes.brief_gaps(data, name), changes.brief_worst(data, name)]
    runs = " against ".join(plural(count, f"{side} run") for side, count in data["seeds"].items())
    return Document(
        kind="compare",
        title="Fairness comparison",
        subtitle=f"{runs}, on {sample(data)}",
        findings=findings(data),
        warnings=data["warnings"],
        failed_gates=[failure["message"] for failure in data["failed_gates"]],
        brief=brief,
        footnote="Before is the baseline, and after is the treated system.",
        protocol=labeler_note(data),
        sections=[section for section in _sections(data, names) if section.sheets or section.facts],
    )


def _sections(data: Json, names: list[str]) -> list[Section]:
    labeler, provenance = labeler_note(data), data["provenance"]
    return [
        Section(
            "Did the gap narrow?",
            "MFD is the mean absolute gap over all pairs of groups. A dot is its change from the baseline "
            "(before) to the treated system (after), and its line is the range that the data allow. "
            f"{labeler}",
            [sheet for name in names for sheet in changes.gap_plots(data, name)],
        ),
        Section(
            "Who gained, and who paid?",
            "A gap can narrow because the better served get worse. The shaded band is the margin of "
            f"{data['settings']['margin']:g}. Green is a rise that its interval shows, and red is a fall. "
            f"{labeler}",
            [changes.overall(data), *(sheet for name in names for sheet in changes.group_plots(data, name))],
        ),
        Section(
            "Seeds",
            "Scores are averaged over seeds before MFD is taken, and their spread widens every interval. "
            f"{labeler}",
            list(changes.seeds(data)),
        ),
        Section(
            "Dropped examples", "Only examples that every file has are compared.", list(changes.dropped(data))
        ),
        Section(
            "Method and provenance",
            facts=[
                *method.method(data, method.COMPARISON_VERDICTS, resampled=False),
                *method.inputs("Baseline", provenance["baseline"]),
                *method.inputs("Treated", provenance["treated"]),
            ],
        ),
    ]
