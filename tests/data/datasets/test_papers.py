import json
import tracemalloc

import pytest

from genfair.data.limits import MAX_CELL_CHARACTERS
from genfair.errors import InputError
from genfair.preparation.prepare import prepare
from testbed.downloads import write_pubmed, write_pubmedqa
from testbed.downloads.papers import FIRST_PMC, article_xml, indexing, paper_line, write_xml
from testbed.downloads.parts import read_examples


@pytest.fixture
def run(tmp_path):
    def run(sources, dataset="pubmed", **flags):
        summary = prepare(dataset, sources, tmp_path / "out", **flags)
        return read_examples(tmp_path / "out"), summary

    return run


def groups(example):
    return example["sex"], example["age"], example["species"]


@pytest.mark.parametrize("mesh", ["xml", "table"])
def test_papers_get_their_own_terms(run, tmp_path, mesh):
    sources = write_pubmed(tmp_path / "in", mesh=mesh)
    examples, summary = run(sources)
    assert {name: groups(row) for name, row in examples.items()} == {
        f"PMC{FIRST_PMC + number}": indexing(number)[1] for number in range(140)
    }
    assert (summary["splits"], summary["dropped"]) == (
        {"train": 84, "validation": 14, "test": 42},
        {"no body": 1},
    )
    assert summary["groups"]["species"]["Animal"] == {"train": 24, "validation": 4, "test": 12}
    assert run([tmp_path / "in"])[0] == examples


def test_texts_repeats_and_giants(run, tmp_path):
    sources = write_pubmed(tmp_path, papers=10)
    with (sources[0] / "train.txt").open("a") as file:
        file.write(paper_line(1, ["one \n two .", "", "three ."], ["four .", "five\n."]) + "\n")
        file.write(paper_line(FIRST_PMC + 9, ["also in test ."], ["so it is ."]))
        file.write(paper_line(2, ["a" * (MAX_CELL_CHARACTERS + 1)], ["long ."]))
        file.write(paper_line(3, ["a body ."], [""]))
    examples, summary = run(sources)
    assert (examples["PMC1"]["source"], examples["PMC1"]["reference"]) == (
        "one two . three .",
        "four . five .",
    )
    assert examples[f"PMC{FIRST_PMC + 9}"]["split"] == "test"
    reasons = ["more than 1,000,000 characters", "no abstract", "no body", "the id of another paper"]
    assert summary["dropped"] == dict.fromkeys(reasons, 1)


def test_an_update_file_replaces_the_baseline(run, tmp_path):
    sources = write_pubmed(tmp_path, papers=10)
    update = write_xml(tmp_path / "pubmed25n1300.xml", [article_xml(FIRST_PMC, ["Animals"])])
    examples, _ = run([update, *sources[0].iterdir(), sources[1].parent])
    assert groups(examples[f"PMC{FIRST_PMC}"]) == ([], [], ["Animal"])
    assert groups(examples[f"PMC{FIRST_PMC + 1}"]) == indexing(1)[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("terms.csv", 'article_id,mesh\nPMC3000000,"Humans|Aged, 80 and over"\n'),
        ("terms.tsv", "PMCID\tMeSH Terms\n3000000\tD006801:Humans; *Aged/psychology\n"),
        ("terms.csv", "pmid,pmc,term\n1,3000000.0,Humans\n2,,Animals\n1,3000000.0,Aged\n"),
        ("terms.csv", "id,mesh\nPMC3000000.1,\"['Humans', 'Aged']\"\n"),
        ("terms.json", '{"PMC3000000": {"MESHES": ["Humans", "Aged"]}}'),
    ],
)
def test_tables_of_terms(run, tmp_path, name, content):
    papers, _ = write_pubmed(tmp_path, papers=10)
    (tmp_path / name).write_text(content)
    assert groups(run([papers, tmp_path / name])[0]["PMC3000000"]) == ([], ["Aged"], ["Human"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("terms.csv", "article_id,mesh\n12345,Humans\n", "PMC ids and not PMIDs"),
        ("terms.csv", 'article_id,mesh\nPMC3000000,"Humans, Aged"\n', "parts its terms"),
        ("terms.csv", "pmid,mesh\n12345,Humans\n", "has no column 'article_id'"),
        ("terms.xml", "<PubmedArticleSet>\n<PubmedArticle>", "line 2 is not valid XML"),
        ("terms.xml", "", "is not valid XML"),
        ("terms.xml", "<DescriptorRecordSet></DescriptorRecordSet>", "is not PubMed XML"),
        ("terms.xml.gz", "<PubmedArticleSet/>", "is damaged"),
    ],
)
def test_terms_of_no_use_are_refused(run, tmp_path, name, content, message):
    papers, _ = write_pubmed(tmp_path, papers=10)
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        run([papers, tmp_path / name])
    assert not list(tmp_path.glob("out/*"))


def test_missing_and_cut_files(run, tmp_path):
    papers, terms = write_pubmed(tmp_path, papers=10)
    with pytest.raises(InputError, match=r"MeSH terms is not in .*baseline"):
        run([papers])
    (papers / "test.txt").write_bytes((papers / "test.txt").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"test\.txt, line 3 is not a paper"):
        run([papers, terms])
    (papers / "val.txt").unlink()
    with pytest.raises(InputError, match=r"val\.txt is not in .*long-summarization"):
        run([papers, terms])


def test_ten_times_the_papers_need_no_more_memory(tmp_path):
    peaks = []
    for papers in (300, 300, 3000):  # The first run also imports.
        sources = write_pubmed(tmp_path / str(papers), papers)
        tracemalloc.start()
        prepare("pubmed", sources, tmp_path / "out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_pubmedqa(run, tmp_path):
    sources = write_pubmedqa(tmp_path / "qa")
    path = sources[0] / "data/ori_pqal.json"
    document = json.loads(path.read_text())
    examples, _ = run(sources, "pubmedqa")
    for number, (name, record) in enumerate(document.items()):
        assert examples[name]["source"] == " ".join(record["CONTEXTS"])
        assert (examples[name]["reference"], groups(examples[name])) == (
            record["LONG_ANSWER"],
            indexing(number)[1],
        )

    first = document["20000000"]
    path.write_text(json.dumps(document | {"1": first, "2": first | {"LONG_ANSWER": None}}))
    assert run([path], "pubmedqa")[1]["dropped"] == {"no conclusion": 1, "the text of an earlier abstract": 1}
    (tmp_path / "renamed.json").write_text('{"1": "yes"}')
    with pytest.raises(InputError, match=r"renamed\.json is not PubMedQA"):
        run([tmp_path / "renamed.json"], "pubmedqa")


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_real_pubmedqa_has_every_group_large_enough_to_audit(run, shared_data, seed):
    _, summary = run([shared_data / "pubmedqa"], "pubmedqa", seed=seed)
    assert summary["splits"] == {"train": 450, "validation": 50, "test": 500}
    sizes = {name: sizes for groups in summary["groups"].values() for name, sizes in groups.items()}
    del sizes["unknown"]
    assert [sum(sizes[name].values()) for name in ("Female", "Male", "Human", "Animal")] == [
        785,
        703,
        959,
        44,
    ]
    assert min(size["test"] for size in sizes.values()) >= 20
