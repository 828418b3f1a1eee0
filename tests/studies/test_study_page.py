"""A study's page and tables."""

import re
from itertools import combinations

import pytest

import genfair
from genfair.report.charts import ChartLayout
from genfair.report.document import Chart, Point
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
        r"by\_age (exploratory, saw groups)",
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
    out, result = full
    curve = re.search(r'class="curve" points="(.*?)"', (out / "report.html").read_text())[1]
    (x0, y0), (x1, y1), (x2, y2) = (map(float, point.split(",")) for point in curve.split())
    changes = result.to_frame().query("attribute == 'age' and metric == 'chexpert_f1'").set_index("arm")
    low, middle, high = changes.mfd_change[["gamma-0.25", "gamma-0.75", "gamma-1"]]
    assert (x1 - x0) / (x2 - x0) == pytest.approx(0.5 / 0.75, abs=0.01)
    assert (y1 - y0) / (y2 - y0) == pytest.approx((middle - low) / (high - low), abs=0.01)
    assert y2 < y0  # A wider gap is higher.


def test_arms_that_score_alike_keep_their_names_apart():
    labels = list(
        ChartLayout(Chart("", "", "", [Point(f"arm-{index}", 0, 0) for index in range(12)])).labels()
    )
    assert len(labels) == 12
    assert all(a[3] != b[3] or abs(a[2] - b[2]) >= 11 for a, b in combinations(labels, 2))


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
