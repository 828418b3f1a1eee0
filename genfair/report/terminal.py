"""A document on a screen of 80 columns or more. The findings come last, where the eye is."""

from dataclasses import replace

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from genfair.report.document import Document, Finding, Sheet
from genfair.report.wording import paragraph

WIDEST = 100
_STYLES = {"bad": "red", "good": "green", "caution": "yellow", "neutral": "", None: ""}


def print_document(document: Document) -> None:
    console = Console(highlight=False)
    console.width = min(console.width, WIDEST)
    console.print(Text.assemble(_text(f"{document.title}: ", "bold"), _text(document.subtitle)))
    for sheet in (piece for whole in document.brief for piece in replace(whole, max_figures=5).pieces()):
        console.print("", _text(sheet.title, "bold"), _table(sheet), sep="\n")
        if sheet.note:
            console.print(_text(sheet.note, "dim"))
    if footnote := paragraph(document.footnote, *document.notes.values()):
        console.print("", _text(footnote, "dim"), sep="\n")
    for finding in document.findings:
        _print_finding(console, finding)
    for title, style, messages in (
        ("Warning", "yellow", document.warnings),
        ("Gate failed", "red", document.failed_gates),
    ):
        if messages:
            console.print()
        for message in messages:
            console.print(Text.assemble(_text(f"{title}: ", f"bold {style}"), _text(message)))


def _text(text: str, style: str = "") -> Text:
    """A name from a user's file is neither markup nor a control sequence."""
    return Text("".join(each if each.isprintable() else " " for each in text), style)


def _table(sheet: Sheet) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim"
    )
    for position, title in enumerate(sheet.header):
        is_label = position < sheet.labels
        # Figures are never cut or wrapped: long names give way.
        widest = max((len(row.cells[position].text) for row in sheet.rows), default=0)
        table.add_column(
            _text(title),
            justify="left" if is_label else "right",
            overflow="fold",
            no_wrap=len(title) <= widest <= 18,
        )
    for row in sheet.rows:
        table.add_row(*(_text(cell.text, _STYLES[cell.tone]) for cell in row.cells))
    return table


def _print_finding(console: Console, finding: Finding) -> None:
    console.print("", _text(finding.title, "bold"), sep="\n")
    for statement in finding.statements:
        label = _text(f"{statement.label.upper()}: ", f"bold {_STYLES[statement.tone]}")
        line = Text.assemble(label, _text(f"{statement.claim} {statement.detail}"))
        console.print(Padding(line, (0, 0, 0, 2), expand=False))
    if finding.note:
        console.print(Padding(_text(finding.note, "dim"), (0, 0, 0, 2), expand=False))
