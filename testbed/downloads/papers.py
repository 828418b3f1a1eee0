"""The PubMed summarisation set with NLM's XML or a table of MeSH terms, and PubMedQA."""

import json
from random import Random

from testbed.downloads.parts import csv_file, made, open_for_text, report_texts

# Terms, and the sex, age and species that they mean.
INDEXINGS = [
    (["Humans", "Female", "Aged, 80 and over", "Lung"], (["Female"], ["Aged"], ["Human"])),
    (["Humans", "Male", "Middle Aged", "Genitalia, Female"], (["Male"], ["Adult"], ["Human"])),
    (["Animals", "Male", "Mice"], (["Male"], [], ["Animal"])),
    (
        ["Adult", "Child, Preschool", "Female", "Male", "Humans"],
        (["Female", "Male"], ["Child", "Adult"], ["Human"]),
    ),
    (["Animals", "Humans", "Female", "Infant Food"], (["Female"], [], ["Human", "Animal"])),
    (["Humans", "Infant, Newborn", "Aged"], ([], ["Child", "Aged"], ["Human"])),
    ([], ([], [], [])),
]
FIRST_PMC = 3_000_000
_HEAD = """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle, 1st January 2025//EN" "pubmed_250101.dtd">
<PubmedArticleSet>
"""
_TAIL = """<PubmedBookArticle><BookDocument><PMID Version="1">7</PMID></BookDocument></PubmedBookArticle>
<DeleteCitation><PMID Version="1">8</PMID></DeleteCitation>
</PubmedArticleSet>
"""


def indexing(number):
    return INDEXINGS[number % len(INDEXINGS)]


def write_pubmed(folder, papers=140, mesh="xml", sentences=5):
    """The folder of papers, and their MeSH terms as `xml` or `table`. Three papers in ten are for testing."""
    random = Random(0)
    for name, places in (("train", range(6)), ("val", [6]), ("test", [7, 8, 9])):
        with open_for_text(folder / "pubmed-dataset" / f"{name}.txt") as file:
            for number in range(papers):
                if number % 10 in places:
                    body, abstract = (text.replace(".", " .") for text in report_texts(random, sentences))
                    file.write(
                        paper_line(
                            FIRST_PMC + number, [f"{part} ." for part in body[:-2].split(" . ")], [abstract]
                        )
                    )
            if name == "train":
                file.write(paper_line(FIRST_PMC - 1, [""], ["a paper whose body was lost ."]))
    (folder / "pubmed-dataset/vocab").write_text("the 12\n")
    if mesh == "xml":
        # Each has a neighbour that is not in PMC, and that cites it.
        records = (
            article_xml(own, terms, cites=FIRST_PMC + number)
            for number in range(papers)
            for own, terms in ((FIRST_PMC + number, indexing(number)[0]), (None, ["Animals", "Adolescent"]))
        )
        return [folder / "pubmed-dataset", write_xml(folder / "baseline/pubmed25n0001.xml.gz", records)]
    with csv_file(folder / "mesh.csv", "pmcid,mesh") as write:
        for number in range(papers):
            write(pmcid=f"PMC{FIRST_PMC + number}", mesh="; ".join(indexing(number)[0]))
    return [folder / "pubmed-dataset", folder / "mesh.csv"]


def paper_line(pmc, body, abstract):
    record = {"article_id": f"PMC{pmc}", "article_text": body, "labels": None}
    record |= {"abstract_text": [f"<S> {sentence} </S>" for sentence in abstract]}
    return json.dumps(record | {"section_names": ["Introduction"], "sections": [body]}) + "\n"


def write_xml(path, records):
    with open_for_text(path) as file:
        file.write(_HEAD)
        file.writelines(records)
        file.write(_TAIL)
    return path


def article_xml(pmc, terms, cites=1):
    headings = "".join(
        f'<MeshHeading><DescriptorName UI="D0" MajorTopicYN="N">{term}</DescriptorName>'
        '<QualifierName UI="Q0" MajorTopicYN="Y">pathology</QualifierName></MeshHeading>'
        for term in terms
    )
    own = f'<ArticleId IdType="pmc">PMC{pmc}</ArticleId>' if pmc else ""
    return f"""<PubmedArticle>
  <MedlineCitation Status="MEDLINE" Owner="NLM">
    <PMID Version="1">{cites + 7}</PMID>
    <Article PubModel="Print"><ArticleTitle>Made <i>up</i>: &#x3b1; &amp; \u03b2</ArticleTitle></Article>
    {f"<MeshHeadingList>{headings}</MeshHeadingList>" if terms else ""}
    <KeywordList Owner="NOTNLM"><Keyword MajorTopicYN="N">Female</Keyword></KeywordList>
  </MedlineCitation>
  <PubmedData>
    <PublicationStatus>ppublish</PublicationStatus>
    <ArticleIdList><ArticleId IdType="pubmed">{cites + 7}</ArticleId>{own}</ArticleIdList>
    <ReferenceList><Reference><Citation>Made up.</Citation>
      <ArticleIdList><ArticleId IdType="pmc">PMC{cites}</ArticleId></ArticleIdList>
    </Reference></ReferenceList>
  </PubmedData>
</PubmedArticle>
"""


def write_pubmedqa(folder, abstracts=140):
    random = Random(0)
    document = {}
    for number in range(abstracts):
        (background, _), (results, conclusion) = report_texts(random, 3), report_texts(random, 3)
        document[str(20_000_000 + number)] = {
            "QUESTION": "is there disease?",
            "CONTEXTS": [background, results],
            "LABELS": ["BACKGROUND", "RESULTS"],
            "MESHES": indexing(number)[0],
            "YEAR": None,
            "LONG_ANSWER": conclusion,
        }
    made(folder / "data/ori_pqal.json").write_text(json.dumps(document, indent=4))
    return [folder]
