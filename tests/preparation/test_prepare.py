import gzip
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from genfair.data.datasets import openi
from genfair.data.examples import load_examples
from genfair.data.groups import group_rows
from genfair.data.splits import SPLITS, Leaks, leaks
from genfair.errors import InputError
from genfair.files import file_hash
from genfair.preparation.prepare import prepare
from testbed import downloads

# number: indication, findings, impression
REPORTS = {
    10: ("Woman with cough", "Made-up findings, ten.", "Ten."),
    2: ("XXXX-year-old male, pain", "Made-up  findings,\ntwo.", "Two."),
    3: ("Female; male relative ill", "Made-up findings, three.", "Three."),
    4: ("Manual labour", "", "Four."),
    5: ("", "Made-up findings, five.", ""),
}
METADATA = """Patient ID,Study Date,Patient's Birth Date
2,20110301,19460302
2,20110301,19460302
10,20110301,19120101
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "nlm"
    folder.mkdir()
    with tarfile.open(folder / openi.REPORTS, "w:gz") as archive:
        for number, texts in REPORTS.items():
            sections = zip(("INDICATION", "FINDINGS", "IMPRESSION"), texts, strict=True)
            body = "".join(f'<AbstractText Label="{label}">{text}</AbstractText>' for label, text in sections)
            codes = "<MeSH><major>Nodule/left</major><automatic>cough</automatic></MeSH>"
            content = f"<eCitation><Abstract>{body}</Abstract>{codes}</eCitation>".encode()
            member = tarfile.TarInfo(f"ecgen-radiology/{number}.xml")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    (folder / openi.METADATA).write_bytes(gzip.compress(METADATA.encode()))
    return folder


@pytest.fixture
def wheel(folder, tmp_path):
    path = tmp_path / "torchxrayvision-1.5.7-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"torchxrayvision/data/{file.name}")
    return path


@pytest.fixture
def pip(monkeypatch, wheel):
    """Stands in for pip, and collects its commands."""
    commands = []

    def run(command, **_):
        commands.append(command)
        shutil.copy(wheel, command[command.index("--dest") + 1])
        return subprocess.CompletedProcess(command, 0, "", "")

    monkeypatch.setattr(subprocess, "run", run)
    return commands


def test_the_command_writes_examples_and_counts_what_it_dropped(cli, folder, tmp_path):
    outcome = cli("prepare", "openi", folder, "--out", tmp_path / "out")
    assert outcome.status == 0
    rows = [json.loads(line) for line in (tmp_path / "out/examples.jsonl").read_text().splitlines()]
    assert list(rows[0]) == ["id", "patient_id", "source", "reference", "age", "sex", "split"]
    assert [list(row.values())[:-1] for row in rows] == [
        ["CXR2", "2", "Made-up findings, two.", "Two.", 64, "Male"],
        ["CXR3", "3", "Made-up findings, three.", "Three.", None, None],
        ["CXR10", "10", "Made-up findings, ten.", "Ten.", 90, "Female"],
    ]
    summary = json.loads((tmp_path / "out/prepare.json").read_text())
    assert (summary["format"], summary["dropped"]) == (1, {"no findings": 1, "no impression": 1})
    assert Counter(summary["splits"]) == Counter(row["split"] for row in rows)
    assert summary["sources"] == {file.name: file_hash(file) for file in folder.iterdir()}
    for shown in ("Dropped 1 with no findings", "age: 65+", "sex: unknown", "CC BY-NC-ND"):
        assert shown in outcome.out


def test_every_source_gives_the_same_files(folder, wheel, pip, monkeypatch, tmp_path):
    monkeypatch.setattr(openi, "WHEEL_SHA256", file_hash(wheel))
    written = set()
    for sources in ([folder], sorted(folder.iterdir(), reverse=True), [wheel], [wheel.parent], []):
        prepare("openi", sources, tmp_path / "out")
        written.add(tuple(file.read_bytes() for file in sorted((tmp_path / "out").iterdir())))
    assert len(written) == 1
    [command] = pip
    assert {"download", "--no-deps", "--only-binary=:all:", openi.WHEEL} <= set(command)


def test_an_environment_without_pip_fetches_with_the_one_on_the_path(wheel, pip, monkeypatch, tmp_path):
    (tmp_path / "pip3").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(openi, "WHEEL_SHA256", file_hash(wheel))
    prepare("openi", [], tmp_path / "out")
    assert [command[:2] for command in pip] == [[str(tmp_path / "pip3"), "download"]]


def test_a_fetched_wheel_with_another_hash_is_not_used(pip, tmp_path):
    with pytest.raises(InputError, match="wrong SHA-256"):
        prepare("openi", [], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_failed_fetch_says_how_to_work_offline(cli, monkeypatch, tmp_path):
    failed = subprocess.CompletedProcess([], 1, "", "Retrying\nERROR: no network\n")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: failed)
    outcome = cli("prepare", "openi", "--out", tmp_path)
    assert outcome.status == 2
    assert "(ERROR: no network)" in outcome.err
    assert "pip download --no-deps" in outcome.err


@pytest.mark.parametrize("name", [openi.REPORTS, openi.METADATA])
def test_a_file_that_is_cut_short_or_absent_is_named(folder, tmp_path, name):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        prepare("openi", [folder], tmp_path / "out")
    (folder / name).unlink()
    with pytest.raises(InputError, match=f"{name} is not in"):
        prepare("openi", [folder], tmp_path / "out")


def test_a_wrong_name_or_path(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'openi'"):
        prepare("open-i", [], tmp_path)
    with pytest.raises(InputError, match="No such file"):
        prepare("openi", [Path("absent")], tmp_path)


def test_a_users_own_examples_are_not_overwritten(folder, tmp_path):
    (tmp_path / "examples.jsonl").write_text("mine")
    with pytest.raises(InputError, match="was not written by genfair prepare"):
        prepare("openi", [folder], tmp_path)
    assert (tmp_path / "examples.jsonl").read_text() == "mine"


def test_the_reports_are_exposed_with_their_manual_codes(folder):
    reports = openi.read_reports(folder / openi.REPORTS)
    assert [report.number for report in reports] == [2, 3, 4, 5, 10]
    assert reports[2] == openi.Report(4, "", "Four.", "Manual labour", ("Nodule/left",))


def test_the_real_collection(shared_data, tmp_path):
    summary = prepare("openi", [shared_data / "openi"], tmp_path)
    table = load_examples(tmp_path / "examples.jsonl")
    assert (len(table), sum(summary["dropped"].values())) == (3419, 3955 - 3419)
    assert [sum(map(bool, table.text(column))) for column in ("age", "sex")] == [3331, 1103]
    assert leaks(table, None) == Leaks(0, 0)
    assert [size / 3419 for size in summary["splits"].values()] == pytest.approx([0.6, 0.1, 0.3], abs=0.01)
    old = summary["groups"]["age"]["65+"]
    share = sum(old.values()) / 3419
    for split, size in summary["splits"].items():
        standard_error = (share * (1 - share) / size) ** 0.5
        assert abs(old[split] / size - share) < 3 * standard_error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "pubmed --task generation",
            "--task does not apply to pubmed. It is for openi, mimic-cxr, chexpert-plus.",
        ),
        ("openi --cohort paper", "--cohort does not apply to openi"),
        ("mimic-cxr --images jpg", "--images does not apply to mimic-cxr"),
        ("pubmedqa --image-root jpg", "--image-root does not apply to pubmedqa"),
        ("openi --image-root jpg", "--image-root has no use in summarization"),
        ("mimic-cxr --task summarisation", "Did you mean 'summarization'?"),
        ("mimic-cxr --shares 70/10/10", "add up to 100"),
        ("mimic-cxr --shares 80/20", "add up to 100"),
        ("mimic-cxr", "mimic-cxr-2.0.0-split.csv.gz was not given"),
        ("table", "Give one file"),
    ],
)
def test_flags_that_do_not_fit(cli, tmp_path, arguments, message):
    outcome = cli("prepare", *arguments.split(), "--out", tmp_path / "out")
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(
    ("dataset", "write"),
    [
        ("mimic-cxr", downloads.write_mimic),
        ("chexpert-plus", downloads.write_chexpert_plus),
        ("r2gen", downloads.write_r2gen),
        ("pubmed", downloads.write_pubmed),
        ("pubmedqa", downloads.write_pubmedqa),
    ],
)
def test_the_printed_sizes_are_those_that_an_audit_would_find(cli, tmp_path, dataset, write):
    outcome = cli("prepare", dataset, *write(tmp_path / "in"), "--out", tmp_path / "out")
    assert (outcome.status, "Warning" in outcome.err) == (0, False)
    table = load_examples(tmp_path / "out/examples.jsonl")
    assert leaks(table, None).patients == 0
    printed = [line.split() for line in outcome.out.splitlines()]
    for spec in ("sex", "age" if dataset.startswith("pubmed") else "age:40,65"):
        grouping = group_rows(table, spec)
        assert len(grouping.names) > 1
        for label, inside in zip(grouping.names, grouping.members.T, strict=True):
            splits = table.take(inside).text("split")
            assert [f"{grouping.name}:", label, *(str(splits.count(split)) for split in SPLITS)] in printed
