import gzip
import shutil
from collections import Counter
from pathlib import Path

import pytest

from genfair.data.examples import load_examples
from genfair.data.images import check_images
from genfair.data.regrouping import race_of
from genfair.errors import InputError
from genfair.preparation.prepare import prepare
from testbed.downloads import write_mimic
from testbed.downloads.mimic import Patient, Study, made_up_cohort, wrapped, write_cohort, write_mimic_iv
from testbed.downloads.parts import read_examples

REPORT = wrapped(["FINDINGS: Made-up findings.", "IMPRESSION: Nothing is new.", "NOTIFICATION: Told."])
PATIENTS = [
    Patient(10000001, "F", 63, 2148, ((2151, "UNKNOWN"), (2150, "UNKNOWN"), (2149, "ASIAN - CHINESE"))),
    Patient(10000002, "M", 91, 2150, ((2152, "OTHER"), (2150, "WHITE"), (2151, "WHITE - RUSSIAN"))),
    Patient(10000003, "M", 30, 2151, ((2149, "WHITE"), (2153, "BLACK/AFRICAN AMERICAN"))),
    Patient(10000004, "F", 50, 2150),
]
STUDIES = [
    Study(51, 10000001, "train", REPORT, views=("LATERAL", "AP", "PA")),
    Study(52, 10000002, "validate", REPORT, views=("LL",)),
    Study(53, 10000003, "test", REPORT, views=("", "/antero-posterior")),
    Study(54, 10000004, "test", REPORT),
    Study(55, 19000005, "test", REPORT),
    Study(56, 10000001, "train", wrapped(["FINDINGS: Short.", "IMPRESSION: Also short."]), year=2148),
    Study(57, 10000001, "train", wrapped(["FINDINGS: Alone."])),
]


@pytest.fixture
def sources(tmp_path):
    return write_cohort(tmp_path, STUDIES, PATIENTS)


@pytest.fixture
def run(tmp_path):
    def run(sources, **flags):
        summary = prepare("mimic-cxr", sources, tmp_path / "out", **flags)
        return read_examples(tmp_path / "out"), summary

    return run


def attributes(examples):
    return {name: (row["sex"], row["age"], row["race"]) for name, row in examples.items()}


def test_summarization(sources, run):
    examples, summary = run(sources)
    assert examples["52"] == {
        "id": "52",
        "patient_id": "10000002",
        "source": "Made-up findings.",
        "reference": "Nothing is new.",
        "sex": "Male",
        "age": 91,
        "race": "White",
        "split": "validation",
    }
    assert attributes(examples) == {
        "51": ("Female", 65, "Asian"),
        "56": ("Female", 63, "Asian"),
        "52": ("Male", 91, "White"),
        "53": ("Male", 29, "Black"),
        "54": ("Female", 50, None),
        "55": (None, None, None),
    }
    assert summary["dropped"] == {"no impression": 1}
    assert summary["patients"] == {"train": 1, "validation": 1, "test": 3}
    assert summary["groups"]["race"]["unknown"] == {"train": 0, "validation": 0, "test": 2}


def test_generation_puts_the_frontal_view_first(sources, run):
    (sources[2] / STUDIES[3].stem / f"{STUDIES[3].dicom(0)}.jpg").unlink()
    examples, summary = run(sources[:2], task="generation", image_root=sources[2])
    assert summary["dropped"] == {"no file of a frontal image": 1, "no frontal view": 1}
    for study, order in ((STUDIES[0], [2, 1, 0]), (STUDIES[2], [1, 0])):
        paths = [str(sources[2] / study.stem / f"{study.dicom(view)}.jpg") for view in order]
        assert examples[str(study.id)]["images"] == paths
    assert examples["57"]["reference"] == "Alone."
    assert "source" not in examples["57"]


def test_the_papers_cohort(sources, run):
    examples, summary = run(sources, task="generation", cohort="paper")
    assert attributes(examples) == {
        "51": ("Female", 63, None),
        "52": ("Male", 91, "Other"),
        "53": ("Male", 30, "White"),
    }
    assert summary["dropped"] == {
        "a patient never admitted": 2,
        "no FINDINGS: followed by IMPRESSION:": 1,
        "short findings and a short impression": 1,
    }
    assert run(sources, cohort="paper")[0]["51"]["reference"] == "Nothing is new. NOTIFICATION: Told."


def test_every_layout_gives_the_same_examples(sources, run, tmp_path):
    expected = run(sources)[0]
    reports, hospital, images = sources
    assert run([images, hospital, reports])[0] == run([tmp_path])[0] == expected

    for report in reports.rglob("*.txt"):
        report.write_bytes(report.read_bytes().replace(b"\n", b"\r\n"))
    archive = shutil.make_archive(tmp_path / "zipped/mimic-cxr-reports", "zip", reports)
    assert run([archive, hospital, images])[0] == expected

    old = tmp_path / "wget/physionet.org/files/mimiciv/1.0/core"
    write_mimic_iv(old, PATIENTS[::-1], race_column="ethnicity")
    for table in [*old.iterdir(), *images.glob("*.gz")]:
        table.with_suffix("").write_bytes(gzip.decompress(table.read_bytes()))
    shutil.copytree(reports, images, dirs_exist_ok=True)
    assert run([images, tmp_path / "wget"])[0] == expected


def test_a_made_up_cohort_is_read_back_and_loads(run, tmp_path):
    sources = write_mimic(tmp_path)
    studies, _ = made_up_cohort(100)
    texts = {name: (row["source"], row["reference"]) for name, row in run(sources)[0].items()}
    assert texts == {str(s.id): (s.findings, s.impression) for s in studies if s.findings and s.impression}
    examples, summary = run(sources, task="generation")
    assert set(examples) == {str(s.id) for s in studies if s.findings and {"PA", "AP"} & set(s.views)}
    assert summary["rows"] + sum(summary["dropped"].values()) == len(studies)
    assert len(check_images(load_examples(tmp_path / "out/examples.jsonl"), {})) == len(examples)


def test_a_larger_split_is_by_patient_and_the_same_in_every_task(run, tmp_path):
    # One report for all: a split that kept equal sources together would have a single part.
    studies = [Study(500 + number, 10000001 + number // 2, "train", REPORT) for number in range(1000)]
    sources = write_cohort(tmp_path, studies, PATIENTS, image_size=0)

    def splits(**flags):
        return {
            (row["patient_id"], row["split"]) for row in run(sources, shares="50/10/40", **flags)[0].values()
        }

    first = splits()
    assert len(first) == 500
    counts = Counter(split for _, split in first)
    assert [counts[split] / 500 for split in ("train", "validation", "test")] == pytest.approx(
        [0.5, 0.1, 0.4], abs=0.06
    )
    assert splits(task="generation") == first > splits(cohort="paper")
    assert splits(seed=1) != first
    assert read_examples(tmp_path / "out")["500"]["official_split"] == "train"


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("mimic-cxr-2.0.0-split.csv.gz", "content/mimic-cxr-jpg"),
        ("mimic-cxr-2.0.0-metadata.csv.gz", "content/mimic-cxr-jpg"),
        ("patients.csv.gz", "content/mimiciv"),
        ("admissions.csv.gz", "content/mimiciv"),
    ],
)
def test_a_table_that_is_damaged_or_missing_is_named(sources, run, tmp_path, name, where):
    [path] = tmp_path.rglob(name)
    whole = path.read_bytes()
    for content, cause in [
        (whole[:-20], "is damaged"),
        (b"<html>Sign in</html>", "is damaged"),
        (gzip.compress(gzip.decompress(whole) + b"1,2"), r"line \d+ is damaged"),
        (gzip.compress(b"ROW_ID,SUBJECT_ID\n"), "has no column"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{name},? {cause}"):
            run(sources)
    path.unlink()
    with pytest.raises(InputError, match=f"{name} is not in .*{where}"):
        run(sources)


def test_missing_reports_and_images(sources, run, tmp_path):
    reports, hospital, images = sources
    with pytest.raises(InputError, match=r"folder of reports is not in .*mimic-cxr-reports\.zip"):
        run([hospital, images])
    with pytest.raises(InputError, match=r"folder of images is not in .*--image-root"):
        run(sources, task="generation", image_root=reports)
    (reports / f"{STUDIES[0].stem}.txt").unlink()
    before = run(sources)
    assert before[1]["dropped"]["no report file"] == 1

    archive = Path(shutil.make_archive(reports / "mimic-cxr-reports", "zip", reports, "files"))
    archive.write_bytes(archive.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"reports\.zip is damaged"):
        run(sources)
    assert read_examples(tmp_path / "out") == before[0]


def test_the_wrong_mimic_iv_or_two_of_them(sources, run):
    write_mimic_iv(sources[1] / "2.2/hosp", [Patient(12345678)])
    with pytest.raises(InputError, match=r"Both .*2\.2.* and .*3\.1.* could be meant"):
        run(sources)
    with pytest.raises(InputError, match="has none of MIMIC-CXR's patients"):
        run([*sources, sources[1] / "2.2"])


@pytest.mark.parametrize(
    ("group", "spellings"),
    [
        ("White", ["WHITE", "WHITE - OTHER EUROPEAN", "WHITE - BRAZILIAN"]),
        ("Black", ["BLACK/AFRICAN AMERICAN", "BLACK/CARIBBEAN ISLAND"]),
        ("Asian", ["ASIAN", "ASIAN - ASIAN INDIAN"]),
        ("Hispanic", ["HISPANIC OR LATINO", "HISPANIC/LATINO - DOMINICAN", "HISPANIC/LATINO"]),
        (
            "Other",
            ["PORTUGUESE", "SOUTH AMERICAN", "AMERICAN INDIAN/ALASKA NATIVE", "MULTIPLE RACE/ETHNICITY"],
        ),
        (None, ["", "UNKNOWN", "UNABLE TO OBTAIN", "PATIENT DECLINED TO ANSWER", "Patient Refused"]),
    ],
)
def test_races(group, spellings):
    assert set(map(race_of, spellings)) == {group}


@pytest.mark.parametrize("folder", [".", "mimiciii/1.4"])
def test_mimic_iii_in_the_same_tree_is_passed_over(tmp_path, run, folder):
    write_cohort(tmp_path / "tree", STUDIES, PATIENTS)
    expected = run([tmp_path / "tree"])
    (older := tmp_path / "tree" / folder).mkdir(parents=True, exist_ok=True)
    for name in ("PATIENTS.csv.gz", "ADMISSIONS.csv.gz"):
        (older / name).write_bytes(gzip.compress(b'"ROW_ID","SUBJECT_ID","GENDER"\n1,10000001,"M"\n'))
    assert run([tmp_path / "tree"]) == expected
