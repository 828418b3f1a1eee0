"""`genfair prepare`."""

from pathlib import Path
from typing import Any

import typer

_RADIOLOGY = "Chest X-ray collections"
_NARRATIVES = "VAERS and NEISS"
_FILE: dict[str, Any] = {"metavar": "FILE", "rich_help_panel": "Your own table, with a file for each split"}
_COLUMN: dict[str, Any] = {"metavar": "COLUMN", "rich_help_panel": "The columns of your own table"}


def prepare(
    dataset: str = typer.Argument(
        help="openi, mimic-cxr, chexpert-plus, r2gen, pubmed, pubmedqa, vaers, neiss, or table for your own."
    ),
    sources: list[Path] | None = typer.Argument(
        None, help="Its files, or folders that hold them, in any order. Open-I is fetched without any."
    ),
    out: Path = typer.Option(..., help="The folder for examples.jsonl and prepare.json."),
    shares: str | None = typer.Option(
        None,
        metavar="70/10/20",
        help="Split by patient into these percentages of train, validation and test, "
        "in place of the data set's own split.",
    ),
    seed: int = typer.Option(0, help="Decides the splits that are not the data set's own."),
    image_root: Path | None = typer.Option(None, help="The folder of the images, if they lie elsewhere."),
    no_images: bool = typer.Option(
        False, "--no-images", help="For r2gen: reports and attributes alone, to audit outputs against."
    ),
    from_headers: bool = typer.Option(
        False, "--from-headers", help="For table: take age, sex and view, and nothing else, from DICOM files."
    ),
    task: str | None = typer.Option(
        None,
        help="summarization (findings to impression, the default), generation (images to findings) or, "
        "for openi, audit (every report, even one that lacks a section).",
        rich_help_panel=_RADIOLOGY,
    ),
    cohort: str | None = typer.Option(
        None,
        help="For mimic-cxr: full (the default), or paper for the rules in the paper's code.",
        rich_help_panel=_RADIOLOGY,
    ),
    per_group: str | None = typer.Option(
        None,
        metavar="300/1000",
        help="Draw this many validation and test rows from each group of the first --by.",
        rich_help_panel=_NARRATIVES,
    ),
    max_words: int | None = typer.Option(
        None, help="Drop rows whose source has more words.", rich_help_panel=_NARRATIVES
    ),
    max_terms: int | None = typer.Option(
        None, help="For vaers: drop reports with more coded terms.", rich_help_panel=_NARRATIVES
    ),
    train: list[Path] | None = typer.Option(None, help="A file of training rows. Repeats.", **_FILE),
    validation: list[Path] | None = typer.Option(
        None, help="A file of validation rows. Repeats. Without one, training gives up a tenth.", **_FILE
    ),
    test: list[Path] | None = typer.Option(
        None, help="A file of test rows. Repeats. Without one, training gives up a tenth.", **_FILE
    ),
    source: str | None = typer.Option(None, help="The text that the model reads.", **_COLUMN),
    images: list[str] | None = typer.Option(
        None, help="Paths of the images that the model reads. Repeats: frontal first.", **_COLUMN
    ),
    reference: str | None = typer.Option(None, help="The text that the model should write.", **_COLUMN),
    id: str | None = typer.Option(None, help="Each row's id. Without one, rows are numbered.", **_COLUMN),
    patient: str | None = typer.Option(
        None, help="The patient, if not called patient_id or subject_id.", **_COLUMN
    ),
    split: str | None = typer.Option(None, help="Each row's split, if not called split.", **_COLUMN),
    by: list[str] | None = typer.Option(
        None, help="For table, vaers and neiss: groups to count, as in audit: sex, age:40,65. Repeats."
    ),
) -> None:
    """Make a table of examples from a public data set or a file of your own, and count its groups.

    Example: genfair prepare mimic-cxr CXR_DIR MIMIC_IV_DIR --task summarization --out data/mimic-cxr
    """
    from genfair.preparation import prepare as workflow

    columns = {"source": source, "images": images, "reference": reference, "id": id, "patient": patient}
    flags = {
        "shares": shares,
        "image_root": image_root,
        "task": task,
        "cohort": cohort,
        "no_images": no_images or None,
        "from_headers": from_headers or None,
        "per_group": per_group,
        "max_words": max_words,
        "max_terms": max_terms,
    }
    files = {"train": train, "validation": validation, "test": test}
    summary = workflow.prepare(
        dataset, sources or [], out, seed, **flags, **files, **columns, split=split, by=by
    )
    for note in summary.get("notes", ()):
        typer.echo(note)
    typer.echo(f"Wrote {summary['rows']:,} examples to {out / workflow.EXAMPLES}.")
    for reason, count in summary["dropped"].items():
        typer.echo(f"Dropped {count:,} with {reason}.")
    typer.echo(f"\n{_sizes(summary)}")
    if summary["credit"]:
        typer.echo(f"\n{summary['credit']}")


def _sizes(summary: dict[str, Any]) -> str:
    import pandas as pd

    rows = {"all": summary["splits"]}
    if summary["patients"]:
        rows["patients"] = summary["patients"]
    for attribute, groups in summary["groups"].items():
        rows |= {f"{attribute}: {label}": sizes for label, sizes in groups.items()}
    return pd.DataFrame(rows).T.map("{:,}".format).to_string(col_space=11)
