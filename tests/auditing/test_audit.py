import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sklearn.metrics import f1_score, precision_score, recall_score

import genfair
from genfair.auditing.audit import check_auditable
from genfair.config.audit import AuditSettings
from genfair.data.tables import read_table
from genfair.errors import InputError
from genfair.metrics.chexpert import FIVE, OBSERVATIONS, load_labeler, positives
from tests.views.made_up import REPORTS, flat, rated, reports, saved

SCORER = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=True)


@pytest.fixture(scope="module")
def frame():
    return reports()


@pytest.fixture(scope="module")
def data(frame):
    return genfair.audit(frame, by=["age:65", "sex", "sex+age:65"]).to_dict()


def observed(texts):
    return positives(load_labeler("rules").label(list(texts)), "positive")


def by_site(frame, **options):
    return genfair.audit(frame, by="site", score="rating", **options)


def test_group_scores_and_mfd_are_those_of_rouge_score(frame, data):
    scores = pd.Series(
        [SCORER.score(row.reference, row.prediction)["rougeL"].fmeasure for row in frame.itertuples()]
    )
    young, old = scores[frame.age < 65].mean(), scores[frame.age >= 65].mean()
    age = data["attributes"]["age"]
    assert (data["format"], data["rows"], data["clusters"]) == (1, 240, 120)
    assert data["overall"]["rougeL"] == pytest.approx(scores.mean())
    assert age["groups"]["65+"]["scores"]["rougeL"] == pytest.approx(old)
    assert age["metrics"]["rougeL"]["mfd"] == pytest.approx(young - old)
    assert (age["metrics"]["rougeL"]["verdict"], age["metrics"]["rougeL"]["worst_group"]) == ("gap", "65+")
    assert data["attributes"]["sex"]["metrics"]["rougeL"]["verdict"] == "inconclusive"
    assert data["attributes"]["sex+age"]["groups"]["Male, 65+"]["parts"] == ["Male", "65+"]
    assert data["warnings"] == []


def test_chexpert_scores_and_f1_are_those_of_scikit_learn(frame, data):
    old = frame[frame.age >= 65]
    true, said = observed(old.reference), observed(old.prediction)
    scores = data["attributes"]["age"]["groups"]["65+"]["scores"]
    for name, peer in {"precision": precision_score, "recall": recall_score, "f1": f1_score}.items():
        assert scores[f"chexpert_{name}"] == pytest.approx(peer(true, said, average="micro"))
    f1 = data["clinical"]["attributes"]["age"]["65+"]["f1"]
    for size, names in {"14": OBSERVATIONS, "5": FIVE}.items():
        occurring = [
            at for at, name in enumerate(OBSERVATIONS) if name in names and (true | said)[:, at].any()
        ]
        for average in ("micro", "macro"):
            expected = f1_score(true, said, labels=occurring, average=average)
            assert f1[f"{average}_{size}"]["score"] == pytest.approx(expected)


def test_missed_and_invented_findings_of_a_worked_example():
    big, normal = "Mild cardiomegaly.", "No acute disease."
    pairs = [(big, normal)] * 3 + [(big, big)] + [(normal, big)] * 2 + [(normal, normal)] * 4
    overall = genfair.audit(pd.DataFrame(pairs, columns=["reference", "prediction"])).to_dict()["clinical"][
        "overall"
    ]
    missed, invented = overall["observations"]["Cardiomegaly"].values()
    assert (missed["numerator"], missed["denominator"], missed["score"]) == (3, 4, 0.75)
    assert (invented["numerator"], invented["denominator"]) == (2, 6)
    assert missed["ci"][0] < 0.75 < missed["ci"][1]
    assert overall["observations"]["Fracture"]["missed"]["score"] is None
    assert overall["any_finding"]["missed"]["score"] == 0.75


def test_uncertain_findings_count_as_asked():
    frame = pd.DataFrame({"reference": ["Pneumonia."], "prediction": ["Possible pneumonia."]})
    recalls = [
        genfair.audit(frame, uncertain=how).to_dict()["overall"]["chexpert_recall"]
        for how in ("positive", "negative")
    ]
    assert recalls == [1, 0]


def test_the_constant_output_is_the_best_of_a_full_search(frame, data):
    for kind, found in data["constant_output"].items():
        shares = frame.reference.value_counts(normalize=True).items()
        weighted = [
            [share * SCORER.score(true, text)[kind].fmeasure for text in REPORTS] for true, share in shares
        ]
        assert found == pytest.approx(np.sum(weighted, axis=0).max())
    assert list(data["constant_output"]) == ["rouge1", "rouge2", "rougeL"]


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_row_order_renaming_and_duplication_change_neither_mfd_nor_its_interval(seed):
    def figures(frame):
        result = genfair.audit(frame, by="sex", metric=["rougeL", "chexpert_f1"], resamples=200).to_dict()
        metrics = result["attributes"]["sex"]["metrics"].values()
        return [value for each in metrics for value in (each["mfd"], *each["mfd_ci"])]

    frame = reports(60, seed=seed)
    expected = pytest.approx(figures(frame))
    assert figures(frame.sample(frac=1, random_state=seed)) == expected
    assert figures(frame.assign(sex=frame.sex.map({"Female": "z", "Male": "a"}))) == expected
    assert figures(pd.concat([frame, frame.assign(id=frame.id + "again")])) == expected


def test_row_order_changes_neither_the_worst_cases_nor_the_constant(frame, data):
    shuffled = genfair.audit(frame[::-1], by=["age:65", "sex", "sex+age:65"]).to_dict()
    assert shuffled["worst_cases"] == data["worst_cases"]
    assert shuffled["constant_output"] == data["constant_output"]


def test_worst_cases_are_the_lowest_scores_and_skip_blanks():
    frame = rated({"A": 0.5, "B": 0.5})
    frame.loc[[7, 70, 3], "rating"] = [0.1, 0.2, np.nan]
    cases = by_site(frame).to_dict()["worst_cases"]["cases"]
    assert [case["id"] for case in cases] == frame.nsmallest(10, "rating").id.tolist()
    assert cases[1] == {"id": "study0070", "score": 0.2, "groups": {"site": ["B"]}}


@pytest.mark.parametrize("adjust", ["findings", "length", "ward", "weight:50", ["findings", "ward"]])
def test_a_gap_that_is_all_case_mix_vanishes_when_adjusted(adjust):
    hard = np.r_[np.arange(100) < 20, np.arange(100) < 70]
    frame = rated({"A": 0, "B": 0}, size=100, noise=0).assign(
        rating=np.where(hard, 0.3, 0.9),
        reference=np.where(hard, "There is a large right pleural effusion.", "Normal."),
        ward=np.where(hard, "ICU", "clinic"),
        weight=np.where(hard, 80, 40),
    )
    result = by_site(frame, adjust=adjust).to_dict()["attributes"]["site"]["metrics"]["rating"]
    assert result["mfd"] == pytest.approx(0.3)
    assert result["adjusted_mfd"] == pytest.approx(0, abs=1e-12)


def test_adjusting_twice_crosses_the_strata_and_leaves_out_unknown_ones():
    frame = rated({"A": 0, "B": 0}, size=80, noise=0)
    frame["x"] = np.tile([0, 1], 80)
    agree = np.r_[np.arange(80) < 20, np.arange(80) < 60]
    frame = frame.assign(y=np.where(agree, frame.x, 1 - frame.x).astype(float), rating=0.2 + 0.4 * agree)
    alone = by_site(frame, adjust="x").to_dict()["attributes"]["site"]["metrics"]["rating"]
    frame.loc[:3, "y"] = None
    crossed = by_site(frame, adjust=["x", "y"]).to_dict()["attributes"]["site"]["metrics"]["rating"]
    assert alone["adjusted_mfd"] == pytest.approx(0.2)
    assert (crossed["adjusted_mfd"], crossed["adjusted"]["rows"]) == (pytest.approx(0, abs=1e-12), 156)


def test_two_bandings_of_one_column_are_both_kept(frame):
    result = genfair.audit(frame, by=["age:65", "age:40,50"], metric="rouge1")
    assert result.to_frame().attribute.tolist() == ["age", "age:40,50"]


@pytest.mark.parametrize(
    ("means", "size", "flags", "status"),
    [
        ((0.5, 0.7), 60, [], 0),
        ((0.5, 0.7), 60, ["--fail-on", "gap"], 1),
        ((0.5, 0.5), 60, ["--fail-on", "gap"], 0),
        ((0.5, 0.5), 600, ["--fail-on", "not-equivalent"], 0),
        ((0.5, 0.5), 60, ["--fail-on", "not-equivalent", "--margin", "0.001"], 1),
        ((0.5, 0.51), 600, ["--fail-on", "not-equivalent"], 0),  # A real gap, but within the margin.
        ((0.5, 0.51), 600, ["--fail-on", "not-equivalent", "--fail-on", "gap"], 1),
        ((0.5, 0.5), 5, ["--fail-on", "not-equivalent"], 1),
        ((0.5, 0.7), 60, ["--floor", "rating=0.55"], 1),
        ((0.5, 0.7), 60, ["--floor", "rating=0.45"], 0),
        ((0.5, 0.7), 5, ["--floor", "rating=0.45"], 1),
    ],
)
def test_gates_set_the_exit_status_after_saving(cli, tmp_path, means, size, flags, status):
    path = saved(rated(dict(zip("AB", means, strict=True)), size), tmp_path / "rated.csv")
    outcome = cli("audit", path, "--by", "site", "--score", "rating", "--out", tmp_path / "out", *flags)
    assert outcome.status == status
    assert ("Gate failed" in outcome.out) == bool(status)
    assert bool(json.loads((tmp_path / "out" / "audit.json").read_text())["failed_gates"]) == bool(status)


@pytest.mark.parametrize("column", ["patient_id", "sex"])
def test_half_a_character_in_a_patient_or_a_group_is_refused(cli, frame, tmp_path, column):
    records = frame.to_dict("records")
    records[4][column] += "\ud83d"
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, records)))
    outcome = cli("audit", tmp_path / "p.jsonl", "--by", "sex", "--out", tmp_path / "out")
    assert outcome.status == 2
    assert f"5: '{column}' holds half of a character" in outcome.err


def test_a_gate_without_groups_is_refused(frame):
    with pytest.raises(InputError, match="--fail-on needs groups"):
        genfair.audit(frame, fail_on="gap")


def test_without_groups_it_gives_overall_scores_and_says_how_to_ask(cli, frame, tmp_path):
    outcome = cli("audit", saved(frame, tmp_path / "p.csv"))
    assert outcome.status == 0
    assert "Best constant output" in outcome.out
    assert "--by sex" in flat(outcome.out)
    assert [path.name for path in tmp_path.iterdir()] == ["p.csv"]


def test_pooled_files_and_joined_examples_equal_one_table(frame, data, tmp_path):
    outputs = frame[["id", "prediction"]]
    files = [saved(outputs[:100], tmp_path / "a.csv"), saved(outputs[100:], tmp_path / "b.jsonl")]
    joined = genfair.audit(
        files, examples=frame.drop(columns="prediction"), by=["age:65", "sex", "sex+age:65"]
    )
    assert joined.to_dict()["attributes"] == data["attributes"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"by": "race"}, "no column 'race'"),
        ({"by": "age:65,40"}, "rising edges"),
        ({"by": "sex", "adjust": "ward"}, "no column 'ward'"),
        ({"by": "sex", "adjust": "age:x"}, "--adjust 'age:x'"),
        ({"cluster": "visit"}, "no column 'visit'"),
        ({"score": "green"}, "no column 'green'"),
        ({"metric": "bertscore", "bertscore_model": "mine"}, "no standard layer"),
        ({"floor": "rougeL=0.2"}, "needs groups"),
    ],
)
def test_examples_that_could_not_be_audited_are_refused_beforehand(frame, values, message):
    examples = read_table(frame.drop(columns="prediction"))
    check_auditable(examples, AuditSettings(by=["age:65"], adjust=["findings", "sex"]))
    with pytest.raises(InputError, match=message):
        check_auditable(examples, AuditSettings.parse(values, "here"))


def test_an_audit_imports_neither_torch_nor_pyplot(tmp_path):
    script = (
        "import sys, genfair; genfair.audit(sys.argv[1], by='sex', metric='chexpert_f1').save(sys.argv[2]);"
        "sys.exit(sorted({'torch', 'matplotlib.pyplot'} & set(sys.modules)) or None)"
    )
    path = saved(reports(20), tmp_path / "p.csv")
    subprocess.run([sys.executable, "-c", script, path, tmp_path / "out"], check=True)


def test_real_summaries_are_one_command(cli, shared_data, tmp_path):
    folder = shared_data / "mts_dialog"
    frame = pd.read_csv(folder / "MTS-Dialog-Automatic-Summaries-ValidationSet.csv")
    frame["talk"] = np.where(frame.Dialogue.str.len() > frame.Dialogue.str.len().median(), "long", "short")
    outcome = cli(
        *("audit", saved(frame, tmp_path / "summaries.csv"), "--by", "talk", "--cluster", "Dialogue"),
        *("--prediction", "Automatic Summary", "--reference", "Reference Summary", "--out", tmp_path / "out"),
    )
    result = json.loads((tmp_path / "out" / "audit.json").read_text())
    assert (outcome.status, result["rows"], result["clusters"]) == (0, 400, 100)
    assert "state a chest finding" in flat(outcome.out)
    assert "Doctor" not in (tmp_path / "out" / "scores.csv").read_text()


def test_worst_cases_count_the_ties_that_are_not_listed():
    frame = rated({"A": 0.5, "B": 0.5})
    assert by_site(frame).to_dict()["worst_cases"]["tied"] == 0
    result = by_site(frame.assign(rating=frame.rating.mask(frame.index < 25, 0)))
    assert result.to_dict()["worst_cases"]["tied"] == 15
    assert "ties with 15 more examples" in result._repr_html_()
