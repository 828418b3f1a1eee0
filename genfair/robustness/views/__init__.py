"""stress.json as a document."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from genfair.auditing.views import method
from genfair.report.document import TONES, Document, Finding, Section, Statement
from genfair.report.wording import Json, join, plural
from genfair.robustness.views import sheets
from genfair.robustness.views.sentences import detail


def stress_document(data: Json) -> Document:
    tests, labeler = data["tests"], data["provenance"]["labeler"]
    verdicts = Counter(test["verdict"] for test in tests)
    tally = ", ".join(f"{verdicts[name]} {name}" for name in ("pass", "fail", "inconclusive"))
    reads_findings = any("finding" in test["measure"] or test["metric"] == "chexpert_f1" for test in tests)
    protocol = f"CheXpert figures: labeler '{labeler['name']}', uncertain as {labeler['uncertain']}."
    failed = [f"'{failure['test']}'" for failure in data["failed_gates"]]
    return Document(
        kind="stress",
        title="Stress test",
        subtitle=f"{plural(data['rows'], 'case')} from {plural(data['clusters'], 'patient')}: {tally}",
        findings=[
            Finding(priority, list(map(_statement, own)))
            for priority, own in groupby(tests, key=lambda test: test["priority"])
        ],
        warnings=data["warnings"],
        failed_gates=[f"{join(failed)} did not pass."] if failed else [],
        brief=[sheets.brief(tests)],
        footnote="",
        protocol=protocol * reads_findings,
        sections=[section for section in _sections(data) if section.sheets or section.facts],
    )


def _statement(test: Json) -> Statement:
    which = test["name"].removeprefix(test["priority"]).lstrip(": ")
    claim = f"{which}: {test['statement']}" if which else test["statement"]
    return Statement(test["verdict"], TONES[test["verdict"]], claim, detail(test))


def _sections(data: Json) -> list[Section]:
    tests, adjust = data["tests"], data["settings"]["adjust"]
    return [
        Section(
            "Tests",
            "A dot is how far a figure lies from its threshold, and each end of its line is a one-sided "
            "bound. A test passes if its whole line is left of zero, and fails if it is all to the right.",
            [sheets.overview(tests)],
        ),
        Section(
            "What changed",
            "A pair is a case with one variant. Per pair: the share of pairs that flip. Per case: the "
            "share of cases in which any pair does. Gained is from absent to present, or from no to yes.",
            [*sheets.variants(tests), *sheets.findings(tests)],
        ),
        Section(
            "Groups",
            "Each group is held to the same threshold, with no correction for their number. MFD is the "
            "mean gap between groups, tested as in an audit."
            + f" On common support, all groups have one mix of {join(adjust)}."
            * bool(adjust),
            [
                sheet
                for name in tests[0]["attributes"]
                for sheet in (*sheets.groups(tests, name), *sheets.gaps(tests, name, adjusted=bool(adjust)))
            ],
        ),
        Section("Method and provenance", facts=list(_facts(data))),
    ]


def _facts(data: Json) -> Iterator[tuple[str, str]]:
    provenance, cluster = data["provenance"], data["settings"]["cluster"]
    yield (
        "Bounds",
        f"One-sided, with the {f'patient ({cluster})' if cluster else 'case'} as the unit, and each weighing "
        "the same. Gaffke's bound, which for one flip a patient is Clopper and Pearson's. Each holds for its "
        "own test, and for patients drawn as these were.",
    )
    yield "Specification", data["specification"]["name"]
    if "predicted" in provenance:
        decoding = (f"{key.replace('_', ' ')} {value}" for key, value in provenance["generation"].items())
        yield "Model", f"{provenance['model']['name']} ({provenance['model']['hash'][:12]})"
        yield "Examples", f"{provenance['data']['name']} ({provenance['data']['hash'][:12]})"
        yield (
            "Predictions",
            f"{plural(provenance['predicted'], 'distinct input')}, with {', '.join(decoding)}",
        )
        yield "Perturbations", f"Seed {data['settings']['seed']}. pairs.csv lists each pair."
    else:
        yield from method.inputs("", provenance)
    libraries = ", ".join(f"{name} {version}" for name, version in provenance["libraries"].items())
    yield "Software", f"GenFair {provenance['genfair']} ({libraries})"
