"""A study's page and tables."""

import json
import re

import pandas as pd

import genfair
from genfair.studies.result import Study
from tests.studies.planted import STUDY, reports


def table(markdown, title):
    lines = markdown.split(f"### {title}\n\n")[1].split("\n\n")[0].splitlines()
    return [line[2:-2].split(" | ") for line in lines[2:]]


def test_the_tables_give_each_set_of_runs_its_baseline_and_say_who_was_selected(full):
    out, result = full
    markdown = (out / "tables.md").read_text()
    assert markdown == Study.load(out).to_markdown()
    rows = table(markdown, "CheXpert F1 by age: each arm")
    assert [row[0] for row in rows[:4]] == [
        *("ce (baseline)", "selective", "ce (fold 0, seed 0) (baseline)"),
        r"by\_age (exploratory, used group labels)",
    ]
    mfd = result.to_frame().set_index(["arm", "attribute", "metric"]).loc["selective", "age", "chexpert_f1"]
    assert rows[1][5] == f"{mfd.mfd:.3f} ({mfd.mfd_low:.3f} to {mfd.mfd_high:.3f})"
    everyone, old_alone = table(markdown, "Share of the examples trained on, by age")[:2]
    assert [cell.split()[1] for cell in everyone[1:]] == ["(1.00", "(1.00"]
    assert [cell.split()[0] for cell in old_alone[1:]] == ["0.0%", "100.0%"]
    # A minute for each of 12 models, and for each of 4 warm-ups.
    assert "In all 16 min on 1 x cpu" in markdown
    assert ["gamma-0.25", "none", "fold 0, seed 0", "objective.method", "selective"] in table(
        markdown, "Where each arm differs from ce"
    )


def test_the_curve_is_in_order_and_to_scale(full):
    result = full[1]
    (curve,) = (line for line in result.plot("gamma-the-gap").axes[0].lines if line.get_label() == "curve")
    changes = result.to_frame().query("attribute == 'age' and metric == 'chexpert_f1'").set_index("arm")
    assert list(curve.get_xdata()) == [0.25, 0.75, 1]
    assert list(curve.get_ydata()) == list(changes.mfd_change[["gamma-0.25", "gamma-0.75", "gamma-1"]])


def test_the_first_screen_is_the_primary_comparison(full, capsys):
    result = full[1]
    result.show()
    text = " ".join(capsys.readouterr().out.split("Summary")[1].split())
    mfd = result.to_frame().set_index(["arm", "attribute", "metric"]).loc["selective", "age", "chexpert_f1"]
    assert "selective against ce" in text
    assert "FAIRER: By age" in text
    assert f"to {mfd.mfd:.3f} (change {mfd.mfd_change:+.3f}" in text
    assert "genfair evaluate MODEL DATA --by age:65" in text


def test_missed_findings_are_counted_as_compare_counts_them(full):
    out, _ = full
    counts = json.loads((out / "compare.json").read_text())["missed_findings"]
    for side, arm in (("baseline", "ce"), ("treated", "selective")):
        for seed, missed in enumerate(counts[side]):
            scores = pd.concat(map(pd.read_csv, out.glob(f"scores/{arm}/*seed{seed}.csv"))).fillna("")
            found, stated = (
                [set(cell.split("|")) - {"", "No Finding"} for cell in scores[f"{text}_observations"]]
                for text in ("prediction", "reference")
            )
            assert counts["stated"] == sum(map(len, stated)) > 0
            assert missed == sum(len(wanted - given) for given, wanted in zip(found, stated, strict=True))
    assert len(counts["baseline"]) == len(counts["treated"]) == 2


def test_a_users_words_stay_text(study_file, tmp_path):
    name = r"<script>$5 & 10%|\input"
    rows = [row | {"lot": name.replace("|", "") if row["lot"] == "A" else "B"} for row in reports()]
    arms = STUDY["arms"] | {"p": {"sweep": {"model.prompt": [name + " {source}", "{source}"]}}}
    genfair.study(study_file(rows=rows, arms=arms, folds=None), tmp_path / "out")
    page, markdown, latex = ((tmp_path / "out" / file).read_text() for file in Study.files[2:])
    assert ("<script>" in page, page.count("&lt;script&gt;$5 &amp; 10%") > 3) == (False, True)
    assert r"\<script\>\$5 \& 10%\|\\input" in markdown
    assert r"\input" not in latex
    assert r"\textless{}script\textgreater{}\$5 \& 10\%\textbar{}\textbackslash{}input" in latex
    assert not re.search(r"\b(None|nan)\b", markdown)
