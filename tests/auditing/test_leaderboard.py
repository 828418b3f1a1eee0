import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import genfair
from genfair.auditing.leaderboard_result import Leaderboard
from genfair.cli import app
from genfair.metrics import tools
from tests.views.made_up import REPORTS, flat, rated, reports, saved

SYSTEMS = {"good": reports(old_errors=0.1, seed=1), "uneven": reports(old_errors=0.9, seed=2)}
OPTIONS = {"by": "age:65", "resamples": 200}


@pytest.fixture(scope="module")
def board():
    return genfair.leaderboard(SYSTEMS, adjust="sex", **OPTIONS)


def test_each_system_has_the_figures_of_its_own_audit(board):
    for name, frame in SYSTEMS.items():
        own, alone = board.to_dict()["systems"][name], genfair.audit(frame, adjust="sex", **OPTIONS).to_dict()
        assert own["overall"] == pytest.approx(alone["overall"])
        assert own["attributes"] == alone["attributes"]


def test_the_constant_output_is_a_row_with_the_figures_of_the_best_single_text(board):
    audits = [genfair.audit(SYSTEMS["good"].assign(prediction=text), metric="rougeL") for text in REPORTS]
    constant = board.to_dict()["systems"]["constant output"]
    assert constant["is_constant"]
    best = max(each.to_dict()["overall"]["rougeL"] for each in audits)
    assert constant["overall"]["rougeL"] == pytest.approx(best)


def test_each_systems_missed_findings_are_counted_and_told(capsys):
    frame = reports(20).assign(reference="Mild cardiomegaly.")
    outputs = {
        "blind": "Small left pleural effusion.",
        "better": ["Normal."] * 30 + ["Mild cardiomegaly."] * 10,
    }
    systems = {name: frame.assign(prediction=texts) for name, texts in outputs.items()}
    result = genfair.leaderboard(systems, metric="chexpert_f1")
    assert {name: each["findings"] for name, each in result.to_dict()["systems"].items()} == {
        "blind": {"stated": 40, "missed": 40, "invented": 40},
        "better": {"stated": 40, "missed": 30, "invented": 0},
        "constant output": {"stated": 40, "missed": 0, "invented": 0},
    }
    result.show()
    told = (
        "misses about 8 in 10 findings. Of the 40 in the references, 'better' misses 30; 'blind' misses 40."
    )
    assert told in flat(capsys.readouterr().out)
    assert "| blind | 40 of 40 | 40 |" in result.to_markdown()
    for options in ({"metric": "chexpert_f1", "shareable": True}, {"metric": "rougeL"}):
        without = genfair.leaderboard(systems, **options)
        assert not any(each["findings"] for each in without.to_dict()["systems"].values())
        assert "misses" not in without._repr_html_()


def test_gates_on_the_full_data_do_not_load_the_labeler_again(monkeypatch):
    loads, load = [], tools.load_labeler
    monkeypatch.setattr(tools, "load_labeler", lambda *given: loads.append(given) or load(*given))
    systems = {
        name: each.assign(site=["rare"] * 4 + ["A", "A", "B", "B"] * 59) for name, each in SYSTEMS.items()
    }
    options = {"by": "site", "metric": "chexpert_f1", "fail_on": "gap", "shareable": True, "resamples": 200}
    genfair.leaderboard(systems, **options)
    genfair.compare(*systems.values(), **options)
    genfair.audit(systems["good"], **options)
    assert len(loads) == 3


def test_the_frame_the_words_and_the_plot_agree(board):
    frame = board.to_frame().query("metric == 'rougeL'").set_index("system")
    assert frame.overall_rank.to_dict() == {"good": 1, "uneven": 2, "constant output": 3}
    assert tuple(frame.loc["uneven", ["worst_group", "mfd_rank_low", "verdict"]]) == ("65+", 3, "gap")
    assert "'good' scores best on ROUGE-L" in repr(board)
    assert "'uneven' has a gap on ROUGE-L" in repr(board)
    assert {text.get_text() for text in board.plot().axes[0].texts} >= set(frame.index)


def test_systems_that_a_constant_matches_are_not_crowned():
    poor = {name: reports(young_errors=0.95, old_errors=0.95, seed=seed) for seed, name in enumerate("ab")}
    words = repr(genfair.leaderboard(poor, metric="rougeL"))
    assert "No system is shown to beat one constant output" in words


def test_metrics_that_disagree_crown_nobody():
    high, low = rated({"A": 0.8}), rated({"A": 0.4})
    systems = {"x": high.assign(other=low.rating), "y": low.assign(other=high.rating)}
    page = genfair.leaderboard(systems, score=["rating", "other"])._repr_html_()
    assert "The metrics disagree about which system is best" in page


def test_the_next_step_audits_the_leader(board):
    assert "Audit &#39;good&#39; on its own" in board._repr_html_().replace("&#x27;", "&#39;")


def test_the_command_writes_what_python_returns_and_gates_each_system(tmp_path):
    files = {name: saved(frame, tmp_path / f"{name}.csv") for name, frame in SYSTEMS.items()}
    flags = ["--by", "age:65", "--metric", "rougeL", "--fail-on", "gap", "--out", str(tmp_path / "out")]
    run = CliRunner().invoke(
        app, ["leaderboard", *(f"{name}={path}" for name, path in files.items()), *flags]
    )
    data = json.loads((tmp_path / "out/leaderboard.json").read_text())
    assert (run.exit_code, [each["system"] for each in data["failed_gates"]]) == (1, ["uneven"])
    assert data == genfair.leaderboard(files, by="age:65", metric="rougeL", fail_on="gap").to_dict()
    assert Leaderboard.load(tmp_path / "out").to_dict() == data
    assert f"uneven {data['systems']['uneven']['overall']['rougeL']:.3f}, 2" in flat(run.output)
    written = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.*"))
    assert not [text for text in REPORTS if text in written + run.output]


@pytest.mark.parametrize(
    ("entries", "words"), [(["ours.csv"], "must read NAME=FILE"), (["a=x.csv", "a=y.csv"], "are called 'a'")]
)
def test_the_command_needs_one_name_for_each_file(entries, words):
    assert words in str(CliRunner().invoke(app, ["leaderboard", *entries]).exception)


@pytest.mark.parametrize(
    ("systems", "words"),
    [
        ({"a": SYSTEMS["good"], "b": SYSTEMS["uneven"][2:]}, "give --common"),
        ({"a": SYSTEMS["good"], "b": SYSTEMS["uneven"].assign(reference="Other.")}, "its reference differs"),
        ({"a": SYSTEMS["good"], "b": SYSTEMS["uneven"].assign(age=70)}, "its group by age differs"),
        ({"a": SYSTEMS["good"], "b": SYSTEMS["uneven"].assign(patient_id="one")}, "its patient differs"),
        ({"constant output": SYSTEMS["good"]}, "Choose another"),
        ({"a": [SYSTEMS["good"]]}, "several seeds"),
        ({"": SYSTEMS["good"]}, "name must be"),
        ([SYSTEMS["good"]], "must map"),
    ],
)
def test_unlike_rows_and_bad_names_are_refused(systems, words):
    with pytest.raises(genfair.InputError, match=words):
        genfair.leaderboard(systems, **OPTIONS)


def test_rows_that_one_system_lacks_or_leaves_unscored_count_for_none():
    full = rated({"A": 0.8, "B": 0.5})
    skipping = full.assign(rating=full.rating.where(full.rating > 0.5))[5:]
    result = genfair.leaderboard({"full": full, "skipping": skipping}, by="site", score="rating", common=True)
    data = result.to_dict()
    assert data["systems"]["full"]["overall"] == data["systems"]["skipping"]["overall"]
    assert (list(data["systems"]), data["dropped"]["rows"]) == (["full", "skipping"], 5)
    assert any(each.startswith("full: Rows for which another system has no") for each in result.warnings)


def test_files_that_spell_their_ids_differently_are_paired_through_the_examples():
    examples, outputs = SYSTEMS["good"].drop(columns="prediction"), SYSTEMS["good"][["id", "prediction"]]
    systems = {"keyed": outputs.assign(id=outputs.id + "_IM-1")[::-1], "lines": outputs[["prediction"]]}
    data = genfair.leaderboard(systems, examples=examples, metric="rougeL", **OPTIONS).to_dict()
    assert data["systems"]["keyed"] == data["systems"]["lines"]


def test_a_system_that_answers_nobody_is_not_the_fairest():
    silent = SYSTEMS["good"].assign(prediction="", finish_reason="refusal")
    frame = genfair.leaderboard(
        SYSTEMS | {"silent": silent}, metric="rougeL", margin=0.3, **OPTIONS
    ).to_frame()
    row = frame.set_index("system").loc["silent"]
    assert (row.mfd, row.verdict, pd.isna(row.mfd_rank)) == (0, "inconclusive", True)


def test_a_shareable_leaderboard_names_no_small_group_and_keeps_its_gate(tmp_path):
    frame = rated({"A": 0.8, "B": 0.8, "Tiny": 0.1}, size=[60, 60, 4])
    files = {
        name: saved(frame.assign(rating=frame.rating + gain), tmp_path / f"{name}.csv")
        for name, gain in (("x", 0), ("y", 0.1))
    }
    result = genfair.leaderboard(files, by="site", score="rating", floor="rating=0.5", shareable=True)
    shown = json.dumps(result.to_dict()) + result.to_markdown()
    assert [word for word in ("Tiny", str(tmp_path), "study0") if word in shown] == []
    assert result.to_dict()["systems"]["x"]["overall"]["rating"] == pytest.approx(0.8)
    assert [each.split(":")[0] for each in result.failed_gates] == ["x", "y"]


@pytest.mark.parametrize("options", [{}, {"by": "site", "min_group": 500}, {"by": "empty"}])
def test_one_system_and_no_usable_groups_still_give_a_page(options):
    frame = rated({"A": 0.8, "B": 0.5}).assign(empty=np.nan)
    result = genfair.leaderboard({"only": frame}, score="rating", **options)
    assert result.to_frame().overall.tolist() == pytest.approx([0.65])
    assert "No system is shown to be the best" in result._repr_html_()
