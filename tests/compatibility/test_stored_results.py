"""Results that a release stored open whole, and their commands still give their figures."""

import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.compatibility.stored import assert_holds, read_json
from tests.compatibility.surface import frames_of

# Each result that can be made again without training, and the examples that its command reads.
READS = {
    "audit": [],
    "audit-adjusted": [],
    "audit-shareable": [],
    "comparison": ["ce", "selective", "own-candidates"],
    "comparison-of-files": [],
    "stress": ["prepared", "selective"],
    "stress-of-images": ["r2gen"],
    "stress-of-outputs": [],
}
VIEWS = ("report.html", "tables.md", "tables.tex")


def assert_same_result(release, results, name, widened=()):
    """`widened` names the fields that the test for rare failures, which format 1 lacked, may move."""
    expected = read_json(release.folder / "frames" / f"{name}.json")
    result = type(results[expected["kind"]]).load(name)
    stored = read_json(release.folder / name / f"{expected['kind']}.json")
    # Format 1 weighed a couple with one member in a group as one with two, so those figures were wrong.
    for test in (test for test in stored.get("tests", ()) if test["units"] != test["patients"]):
        for group in (group for each in test["attributes"].values() for group in each["groups"].values()):
            del group["estimate"], group["bounds"], group["figures"]
    for before, today in ((stored, result.to_dict()), (expected["frames"], frames_of(result))):
        assert_holds(before, today, ignored=widened)
        assert_holds(before, today, tolerance=0.005)
    assert frames_of(result).keys() == expected["frames"].keys()


def headline_figures(frame, text):
    """Those of a frame's figures that `text` shows."""
    figures = [one for column in frame.values() for one in column if isinstance(one, float)]
    written = {form.format(abs(one)) for one in figures for form in ("{:.3f}", "{:.4f}")}
    written |= {f"{100 * abs(one):.1f}" for one in figures}
    text = re.sub(r"<style>.*?</style>", "", text, flags=re.DOTALL)  # A width of 10.5em is no result.
    return written & set(re.findall(r"(?<=[\s>+-])\d+\.\d+", text))


@pytest.mark.parametrize("name", [*READS, "selective", "adapter", "r2gen", "evaluation", "study"])
def test_a_stored_result_opens_whole_and_draws(release, results, tmp_path, capsys, name):
    stored, expected = release.folder / name, read_json(release.folder / "frames" / f"{name}.json")
    file, frame = f"{expected['kind']}.json", expected["frames"]["to_frame"]
    data, result = read_json(stored / file), type(results[expected["kind"]]).load(stored)
    assert result.to_dict() == data
    assert result.warnings == data["warnings"]
    assert result.failed_gates == [gate["message"] for gate in data["failed_gates"]]
    assert_holds(expected["frames"], frames_of(result))

    page = result.save(tmp_path)
    assert read_json(tmp_path / file) == data
    drawn = (page.read_text(), result.to_markdown(), result.to_latex())
    for view, text in zip(VIEWS, drawn, strict=True):
        shown = headline_figures(frame, (stored / view).read_text())
        assert shown
        assert headline_figures(frame, text) >= shown, view
    result.show()
    assert re.search(r"\d\.\d", capsys.readouterr().out)


@pytest.mark.parametrize("name", READS)
def test_a_command_gives_its_stored_figures(release, results, bring, rerun, name):
    bring(*READS[name])
    rerun(name)
    assert_same_result(release, results, name)
    files = {path.name for path in Path(name).iterdir()}
    assert files >= {path.name for path in (release.folder / name).glob("[!.]*")}


@pytest.mark.parametrize("name", ["audit", "comparison-of-files", "stress-of-images"])
def test_a_command_knows_a_stored_folder_for_its_own(release, results, bring, rerun, name):
    bring(*READS[name], name)
    rerun(name)
    assert_same_result(release, results, name)


@pytest.mark.parametrize(
    ("kept", "flags"),
    [
        pytest.param(["prepared", "study"], [], id="whole"),
        pytest.param(["prepared", "study/scores"], [], id="without its runs"),
        pytest.param(["study/scores"], ["--report-only"], id="without its examples"),
    ],
)
def test_a_stored_study_reports_the_same_and_trains_nothing(
    release, results, bring, rerun, updates, kept, flags
):
    bring(*kept)
    stored = release.folder / "study"
    shutil.copy(stored / "primary.json", "study")
    rerun("study", *flags)
    assert not updates
    assert_same_result(
        release, results, "study", widened={"ci", "mfd_ci", "mfd_low", "mfd_high", "detectable_gap"}
    )
    assert_holds(read_json(stored / "compare.json"), read_json("study/compare.json"))
    assert read_json("study/primary.json") == read_json(stored / "primary.json")
    # With its predictions it is scored again by today's labeler. Without them it keeps its scores.
    assert settings_said_to_have_changed() == (["labeler_version"] if "study" in kept else [])
    versions = {
        read_json(path)["metrics"]["chexpert_f1"]["version"] for path in Path("study/scores").glob("*/*.json")
    }
    result = read_json("study/study.json")
    assert versions == {result["provenance"]["labeler"]["version"]}
    is_told = any("All scores are by version" in each for each in result["warnings"])
    assert is_told == (kept == ["prepared", "study/scores"])


def test_a_stored_study_that_gains_a_run_says_that_the_labeler_differs(bring, rerun):
    bring("prepared", "study")
    shutil.rmtree("study/runs/gamma-0.25")
    shutil.rmtree("study/scores/gamma-0.25")
    rerun("study")
    assert any(
        "different versions of the labeler" in each for each in read_json("study/study.json")["warnings"]
    )


def test_a_stored_study_is_still_held_to_its_question(bring, rerun, cli, same_labeler):
    bring("study")
    file = Path("inputs/study.yaml")
    study = yaml.safe_load(file.read_text())
    file.write_text(yaml.safe_dump(study | {"audit": study["audit"] | {"alpha": 0.1}}))
    rerun("study", "--report-only")
    assert settings_said_to_have_changed() == ["alpha"]
    file.write_text(yaml.safe_dump(study | {"primary": study["primary"] | {"metric": "rougeL"}}))
    refused = cli("study", file, "--out", "study", "--report-only")
    assert refused.status == 2
    assert "primary.metric" in refused.err


def settings_said_to_have_changed():
    warnings = " ".join(read_json("study/study.json")["warnings"])
    return [key for key in read_json("study/primary.json")["settings"] if f"'{key}'" in warnings]
