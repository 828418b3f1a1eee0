"""stress.json as a document."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from genfair.auditing.views import method, plain
from genfair.auditing.views.cells import verdict_statement
from genfair.auditing.views.finish_reasons import finish_reasons_section
from genfair.auditing.views.result_view import Json, ResultView
from genfair.report.document import Document, Finding, Section, Statement
from genfair.report.wording import join, paragraph, plural
from genfair.robustness.views import sheets
from genfair.robustness.views.sentences import detail, statement
from genfair.robustness.views.summary import summary


def _view(data: Json) -> ResultView:
    """A stress test names its metrics in its priorities, where an audit has them in its settings."""
    columns = [each["score"] for each in data["specification"]["priorities"] if "score" in each]
    metrics = [test["metric"] for test in data["tests"] if test["metric"] not in (None, *columns)]
    return ResultView({**data, "settings": data["settings"] | {"metric": metrics, "score": columns}})


def stress_document(data: Json) -> Document:
    view, tests = _view(data), data["tests"]
    verdicts = Counter(test["verdict"] for test in tests)
    notes = view.labeler_note(always=any("finding" in test["measure"] for test in tests))
    tally = ", ".join(f"{verdicts[name]} {name}" for name in ("pass", "fail", "inconclusive"))
    failed = [f"'{failure['test']}'" for failure in data["failed_gates"]]
    return Document(
        kind="stress",
        title="Stress test",
        subtitle=f"{plural(data['rows'], 'case')} from {plural(data['clusters'], 'patient')}: {tally}",
        findings=[
            Finding(priority, list(map(_statement, own)))
            for priority, own in groupby(tests, key=lambda test: test["priority"])
        ],
        warnings=plain.serious_first(data["warnings"]),
        failed_gates=[f"{join(failed)} did not pass."] if failed else [],
        brief=[sheets.brief(tests)],
        footnote="",
        notes=notes,
        sections=[*_sections(view), Section("Method and provenance", facts=list(_facts(view, notes)))],
        summary=summary(view),
    )


def _statement(test: Json) -> Statement:
    which = test["name"].removeprefix(test["priority"]).lstrip(": ")
    claim = f"{which}: {statement(test)}" if which else statement(test)
    return verdict_statement(test["verdict"], claim, detail(test))


def _sections(view: ResultView) -> list[Section]:
    tests, adjust, by_group = view.data["tests"], view.settings["adjust"], []
    plots = sheets.by_scale(view, tests)
    for name in tests[0]["attributes"]:
        by_group += [sheets.groups(own, name, ending) for ending, own in plots.items()]
        by_group.append(sheets.gaps(tests, name, adjusted=bool(adjust)))
    about_groups = paragraph(
        "Each group is held to the same threshold, with no correction for their number.",
        "MFD is the mean gap between groups, tested as in an audit.",
        f"At equal case mix, all groups are reweighted to one mix of {join(adjust)}." if adjust else "",
    )
    return [
        Section(
            "Tests",
            "A dot is how far a figure lies from its threshold, and each end of its line is a one-sided "
            "bound. A test passes if its whole line is left of zero, and fails if it is all to the right.",
            [sheets.overview(own, ending) for ending, own in plots.items()],
        ),
        Section(
            "What changed",
            "A pair is a case with one variant. Per pair: the share of pairs that flip. Per case: the "
            "share of cases in which any pair does. Gained is from absent to present, or from no to yes.",
            [*sheets.variants(tests), sheets.findings(tests)],
        ),
        Section("Groups", about_groups, by_group),
        finish_reasons_section(view.data),
    ]


def _facts(view: ResultView, notes: Json) -> Iterator[method.Fact]:
    provenance, cluster = view.provenance, view.settings["cluster"]
    yield (
        "Bounds",
        f"Bounds are one-sided. The {f'patient ({cluster})' if cluster else 'case'} is the unit, and each "
        "weighs the same. The bounds are Gaffke's, which equal Clopper and Pearson's where each patient has "
        "one yes or no. Each holds for its own test, and for patients drawn as these were.",
    )
    yield "Specification", view.data["specification"]["name"]
    if view.metrics:
        has_bleu = any(metric.family == "BLEU" for metric in view.metrics.values())
        alone = "Here each output is scored alone, even on a metric whose counts an audit pools."
        yield "Scores", paragraph(alone, "So BLEU is smoothed sentence BLEU." if has_bleu else "")
    yield from method.metrics(view, with_margins=False)
    if notes:
        yield method.labeler(view)
    if "predicted" in provenance:
        yield "Model", method.name_and_hash(provenance["model"])
        yield "Examples", method.name_and_hash(provenance["data"])
        decoding = method.key_values(provenance["generation"])
        yield "Predictions", f"{plural(provenance['predicted'], 'distinct input')}, with {decoding}"
        yield "Perturbations", f"Seed {view.settings['seed']}. pairs.csv lists each pair."
    else:
        yield from method.inputs("Input", provenance)
    yield method.software(view)
