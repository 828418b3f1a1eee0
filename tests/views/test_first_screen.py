"""What a reader learns from the first screen alone, for results whose truth is known."""

import json
import re
import subprocess
from html import unescape

import numpy as np
import pytest

import genfair
from genfair.auditing.views.plain import in_ten, serious_first
from genfair.errors import InputError
from genfair.report.page import fragment
from tests.robustness.test_recorded import TONE, decisions
from tests.views.made_up import REPORTS, flat, rated, reports, saved

RATING = {"by": "site", "score": "rating"}


def first_screen(result):
    """Its text, without the figure."""
    document = result._document()
    html = fragment(document, [b"<svg></svg>"] * len(document.charts())).split("</section>")[0]
    in_sight = re.sub(r"<(style|details)>.*?</\1>", "", html, flags=re.DOTALL)
    return flat(unescape(re.sub(r"<[^>]+>", " ", in_sight)))


def command_of(text):
    """The suggested command's words, as a real shell reads them from the terminal."""
    command = re.search(r"^  genfair (.*\\\n)*.*", text, re.MULTILINE)[0]
    program = f"genfair() {{ printf '%s\\0' \"$@\"; }}\n{command}"
    return subprocess.run(["sh", "-c", program], capture_output=True, check=True, text=True).stdout.split(
        "\0"
    )[:-1]


def with_case_mix(direct, size=1500):
    """A has 70% hard cases and B 20%. A hard case costs 0.4, so case mix makes a gap of 0.2."""
    frame = rated({"A": 0.8 - direct, "B": 0.8}, size=size)
    hard = frame.index % 10 < np.where(frame.site == "A", 7, 2)
    return frame.assign(hard=hard, rating=frame.rating - 0.4 * hard)


def test_quality_is_given_in_counts():
    frame = reports().assign(reference=lambda rows: np.where(rows.index < 100, REPORTS[2], REPORTS[0]))
    frame["prediction"] = np.select(
        [frame.index < 17, frame.index >= 235], [REPORTS[2], REPORTS[3]], REPORTS[0]
    )
    text = first_screen(genfair.audit(frame, by="sex"))
    assert "It misses about 8 in 10 findings. That is 83 of the 100 in the references." in text
    assert "It invents 5, and calls 83 of 100 abnormal studies normal." in text
    assert "Do not rely on it for any group" in text


def test_chest_findings_are_not_quoted_for_texts_that_have_none():
    frame = reports().assign(reference=lambda rows: np.where(rows.index < 5, REPORTS[2], "A sprained ankle."))
    text = first_screen(genfair.audit(frame, by="age:65"))
    assert ("It misses" in text, "on ROUGE-L (wording shared" in text) == (False, True)


@pytest.mark.parametrize(
    ("share", "words"),
    [
        (0, "no"),
        (0.002, "under 1 in 100"),
        (0.04, "about 4 in 100"),
        (0.83, "about 8 in 10"),
        (0.96, "about 96 in 100"),
        (0.999, "over 99 in 100"),
        (1, "all"),
    ],
)
def test_a_share_is_never_rounded_to_all_or_none(share, words):
    assert in_ten(share) == words


@pytest.mark.parametrize(
    ("direct", "share", "remedy"),
    [
        (0.0, "about all", "their kinds of case"),
        (0.05, "about 80%", "their kinds of case"),
        (0.3, "about 40%", "Improve the system for 'A'"),
    ],
)
def test_the_share_of_case_mix_is_the_planted_one(direct, share, remedy):
    text = first_screen(genfair.audit(with_case_mix(direct), adjust="hard", **RATING))
    assert "the group 'A' is served worse than 'B'" in text
    assert f"'A', by {0.2 + direct:.3f}." in text
    assert f"Case mix accounts for {share} of it." in text
    assert ("so a gap remains" in text, remedy in text) == (direct > 0, True)


@pytest.mark.parametrize(
    ("frame", "said", "next_step"),
    [
        (rated({"A": 0.5, "B": 0.7}), "'A' is served worse than 'B'", "--adjust COLUMN"),
        (rated({"A": 0.5, "B": 0.51}, size=600), "real but small", "--fail-on not-equivalent"),
        (rated({"A": 0.5, "B": 0.5}, size=600), "served alike", "--fail-on not-equivalent"),
        (rated({"A": 0.5, "B": 0.5}, size=25, noise=0.4), "no evidence of fairness", "would take about"),
        (
            rated({"A": 0.5, "B": 0.5, "C": 0.1}, size=[600, 600, 8]),
            "'C' scores plainly worse",
            "cases of 'C'",
        ),
        (
            rated({"A": 0.5, "B": 0.5, None: 0.1}, size=600),
            "unknown site score plainly worse",
            "Fill in the site",
        ),
        (rated({"A": 0.5, "B": 0.5}, size=5), "nothing could be tested", "MORE"),
    ],
    ids=["gap", "small gap", "equivalent", "inconclusive", "small group", "unknown group", "too few"],
)
def test_each_kind_of_result_has_its_own_answer_and_next_step(frame, said, next_step, capsys):
    result = genfair.audit(frame, **RATING)
    result.show()
    for text in (first_screen(result), flat(capsys.readouterr().out.split("Summary")[1])):
        answer, step = text.split("What next?")
        assert said in answer.split("How good")[0]
        assert next_step in step
        assert ("served alike" in text) == (said == "served alike")


def test_a_lower_score_can_be_the_better_one():
    text = first_screen(genfair.audit(rated({"A": 0.5, "B": 0.7}), lower_is_better="rating", **RATING))
    assert "'B' is served worse than 'A'" in text
    assert re.search(r"'B' is between 0\.1\d+ and 0\.2\d+ behind", text)


def test_the_widest_gap_leads_and_no_other_attribute_is_dropped():
    frame = rated({"A": 0.5, "B": 0.55}, size=600).assign(
        ward=lambda rows: rows.index % 2, lot=lambda rows: rows.index // 2 % 2
    )
    frame["rating"] += 0.3 * frame.ward
    text = first_screen(genfair.audit(frame, by=["lot", "site", "ward"], score="rating"))
    assert "By ward, the group '0' is served worse" in text.split("How good")[0]
    assert ("By site, 'A' is served worse." in text, "By lot," in text) == (True, True)


@pytest.mark.parametrize("by", [[], ["site"]])
def test_a_discovered_subgroup_outranks_named_groups_that_are_alike(by):
    frame = rated({"A": 0.5, "B": 0.5}, size=1500).assign(
        ward=lambda rows: [f"w{at % 10}" for at in rows.index]
    )
    options = {"by": by, "score": "rating", "discover": "ward"}
    nothing = first_screen(genfair.audit(frame, **options))
    assert ("confirmed no badly served subgroup" in nothing, "No groups" in nothing) == (True, False)
    result = genfair.audit(frame.assign(rating=frame.rating - 0.2 * (frame.ward == "w3")), **options)
    headline, rest = first_screen(result).split("How good")
    assert re.search(r"nobody named is served worse: '[^']*w3", headline)
    assert re.search(r"by 0\.(19|20)\d\.", rest)
    assert ("By site, the groups are served alike" in rest, "--discover" in rest) == (bool(by), False)
    assert "Proposed subgroups" in result.to_markdown()


def test_two_sets_of_patients_are_not_taken_for_seeds_of_a_method():
    before, after = rated({"A": 0.5, "B": 0.7}, 600), rated({"A": 0.65, "B": 0.7}, 500, seed=1)
    after = after.assign(id=after.id + "x", patient_id=after.patient_id + 5000)
    text = first_screen(genfair.compare(before, after, unpaired=True, **RATING))
    assert "1,200 examples before and 1,000 after, unpaired" in text
    assert ("seed" in text, "--unpaired" in text, "--adjust COLUMN" in text) == (False, True, True)


def test_a_comparison_counts_the_findings_missed_on_each_side():
    frame = reports().assign(reference=REPORTS[2])
    before, after = (
        frame.assign(prediction=np.where(frame.index < n, REPORTS[0], REPORTS[2])) for n in (120, 48)
    )
    text = first_screen(genfair.compare(before, after, by="sex"))
    assert "It now misses about 2 in 10 findings. That is 48 of 240, against 120 before." in text


def test_refusals_are_in_the_headline():
    frame = reports(600, 0, 0).assign(finish_reason=lambda rows: np.where(rows.index < 4, "refusal", "stop"))
    frame.loc[:3, "prediction"] = ""
    text = first_screen(genfair.audit(frame, by="sex", metric="rougeL"))
    assert "no answer for 4 of 1,200 examples" in text.split("How good")[0]
    assert ("served alike" in text, "Get their outputs" in text) == (False, True)


def test_serious_warnings_stay_in_sight():
    frame = reports().assign(prediction=REPORTS[0], split="train")
    warnings = genfair.audit(frame.drop(columns="patient_id"), by="sex").warnings
    repeats = [f"Run {run}: {each}" for run in range(5) for each in warnings if "templates" in each]
    first = serious_first(["A note.", *repeats, *warnings])[:4]
    kinds = ("Training rows", "templates", "constant output", "--cluster")
    assert all(kind in warning for kind, warning in zip(kinds, first, strict=True))


def test_the_suggested_command_runs_in_a_shell_with_the_same_settings(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    column, file = "it's $(a) `site`", "-my outputs; v2.csv"
    saved(reports().rename(columns={"patient_id": "who", "age": column}), tmp_path / file)
    (tmp_path / "own.py").write_text("def size(outputs, references): return [len(each) for each in outputs]")
    flags = ["--by", f"{column}:65", "--cluster", "who", "--metric", "rougeL", "--metric", "own.py:size"]
    flags += ["--lower-is-better", "size", "--margin", "size=2", "--alpha", "0.1", "--resamples", "200"]
    words = command_of(cli("audit", tmp_path / file, *flags, "--out", "first").out)
    assert cli(*words).status == 0
    first, second = (json.loads((tmp_path / out / "audit.json").read_text()) for out in ("first", words[-1]))
    assert second["settings"] == first["settings"] | {"adjust": ["length"]}
    assert second["provenance"] == first["provenance"]


@pytest.mark.parametrize(
    ("after", "headline", "groups", "next_step"),
    [
        ((0.5, 0.55), "quality fell for 'B'", "No gain is shown. 'B' lost.", "Do not adopt"),
        ((0.65, 0.7), "'A', gained", "'A' gained. No loss is shown.", "Claim nothing for the method"),
        ((0.5, 0.9), "the gap widened", "'B' gained.", "Do not adopt"),
        ((0.6, 0.8), "'A', gained in rating, but no change in the gap", "'A' and 'B' gained.", "three seeds"),
        ((0.5, 0.7), "no change in the gap is shown", "No gain is shown.", "three seeds"),
    ],
)
def test_a_comparison_says_who_gained_and_who_lost(after, headline, groups, next_step):
    before, treated = (
        rated({"A": 0.5, "B": 0.7}, 600),
        rated(dict(zip("AB", after, strict=True)), 600, seed=1),
    )
    result = genfair.compare(before, treated, **RATING)
    text = first_screen(result)
    assert headline in text.split("How good")[0]
    assert "these two models, not the method" in text.split("How good")[0]
    assert (groups in text, next_step in text.split("What next?")[1]) == (True, True)
    moves = [each.get_text() for each in result.plot().axes[0].texts if " → " in each.get_text()]
    assert moves[:2] == [f"0.500 → {after[0]:.3f}", f"0.700 → {after[1]:.3f}"]


def test_a_gain_on_one_metric_does_not_hide_a_loss_on_another():
    before, after = rated({"A": 0.5, "B": 0.7}, 600), rated({"A": 0.65, "B": 0.7}, 600, seed=1)
    before, after = before.assign(style=before.rating), after.assign(style=before.rating - 0.1)
    text = first_screen(genfair.compare(before, after, by="site", score=["rating", "style"]))
    assert "Overall, rating got better, but style got worse." in text.split("How good")[0]
    assert "'A' gained. On style, 'A' and 'B' lost." in text


def test_a_gain_on_another_metric_is_not_denied():
    before, after = rated({"A": 0.5, "B": 0.7}, 600), rated({"A": 0.5, "B": 0.7}, 600, seed=1)
    before, after = before.assign(style=before.rating), after.assign(style=after.rating + 0.1)
    text = first_screen(genfair.compare(before, after, by="site", score=["rating", "style"]))
    assert "No gain is shown on rating." in text


@pytest.mark.parametrize(("output", "said"), [("All clear.", "as well"), ("Something else.", "better")])
def test_a_fixed_text_that_beats_the_system_is_not_called_its_equal(output, said):
    frame = rated({"A": 0.5, "B": 0.5}, 30).assign(reference="All clear.", prediction=output)
    text = first_screen(genfair.audit(frame, by="site", metric="rougeL"))
    assert f"One fixed text for everyone does {said} on ROUGE-L: 1.000" in text


@pytest.mark.parametrize(
    ("cases", "flipped", "headline", "next_step"),
    [
        (200, 40, "It fails 1 of 1 test: 'Tone'", "--keep-texts"),
        (10, 0, "cannot be settled", "'Tone' needs 59, and has 10"),
        (200, 0, "It passes its one test", "--fail-on inconclusive"),
    ],
)
def test_a_stress_test_says_what_fails_and_for_whom(cases, flipped, headline, next_step):
    table = decisions(cases, flipped, site=lambda case: "North" if case < 100 else "South")
    text = first_screen(genfair.stress(None, table, [TONE], by="site"))
    assert (headline in text.split("How good")[0], next_step in text.split("What next?")[1]) == (True, True)
    assert ("20.0% of patients get a changed decision" in text) == bool(flipped)
    assert ("'North', on 'Tone'. Its figure is 40.0%, against 0.0% for 'South'" in text) == bool(flipped)


def ragged(draw, sizes, offset=0):
    """Groups of any size, with blanks, refusals, overlaps and rows of unknown group."""
    labels = draw.choice(["A", "B", "C", "D", "A|B", None], len(sizes), replace=False)
    frame = reports(sum(sizes), seed=int(draw.integers(99)))[::2].reset_index(drop=True)
    frame["site"] = np.repeat(labels, sizes)
    level = np.repeat(draw.choice([0.2, 0.5, 0.51], len(sizes)), sizes)
    blanks = draw.random(len(frame)) < np.repeat(draw.choice([0, 0, 0, 0.5, 1], len(sizes)), sizes)
    frame["rating"] = np.where(
        blanks, np.nan, level + draw.choice([0, 0.02, 0.2]) * draw.normal(size=len(frame))
    )
    frame["finish_reason"] = np.where(
        draw.random(len(frame)) < draw.choice([0, 0, 0, 0.1]), "refusal", "stop"
    )
    return frame.assign(id=frame.index + offset, patient_id=frame.index + offset)


@pytest.mark.parametrize("seed", range(30))
def test_any_result_has_a_whole_first_screen(seed):
    draw = np.random.default_rng(seed)
    sizes = draw.choice([1, 5, 30, 200], draw.integers(1, 6))
    before, other = ragged(draw, sizes), ragged(draw, sizes[::-1], offset=10_000)
    after = before.assign(prediction=other.prediction, rating=other.rating)
    choices = {
        "by": [[], "site", "site", ["site", "sex+age:65"]],
        "metric": [[], "rougeL", "chexpert_precision"],
        "adjust": [[], "sex", "site"],
        "lower_is_better": [[], "rating"],
        "shareable": [False, False, True],
    }
    options = {key: each[draw.integers(len(each))] for key, each in choices.items()}
    options |= {"score": "rating", "resamples": 100}
    for make in (
        lambda: genfair.audit(before, discover=["sex", "site"] if seed % 3 == 0 else [], **options),
        lambda: genfair.compare([before, after][: 1 + seed % 2], after, **options),
        lambda: genfair.compare(before, other, unpaired=True, **options),
    ):
        try:
            result = make()
        except InputError:  # Nothing to score, or nothing left to share.
            continue
        text = first_screen(result)
        assert re.search(r"How good is it for anyone\?.* What next\? .* genfair ", text)
        assert not re.search(r"\b(None|nan|inf)\b|''", text)
