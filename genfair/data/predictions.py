"""The table of predictions that an audit reads: pooled, and joined to its examples."""

from collections.abc import Sequence

from genfair.data import names
from genfair.data.columns import filled_prose, identifiers, prose, unique_ids
from genfair.data.joining import join_by_id, join_by_order
from genfair.data.tables import Source, Table, concat, read_table
from genfair.errors import InputError
from genfair.progress import log

_REPEATED_ID = "Give each row an id of its own, or name another column with --id."


def load_predictions(
    sources: Sequence[Source],
    *,
    prediction: str | None = None,
    reference: str | None = None,
    id: str | None = None,
    examples: Source | None = None,
    need_text: bool = True,
) -> Table:
    """The rows of all `sources`, with a unique `id` and, if `need_text`, `prediction` and `reference`.

    `prediction`, `reference` and `id` name columns, and None looks for the usual names. `examples` supplies
    the columns that the predictions lack. Rows that have no id are numbered from 1.
    """
    if not sources:
        raise InputError("No predictions were given. Name at least one file.")
    expected = [name for name in (prediction, reference, id) if name] + ["id", "prediction", "reference"]
    tables = [read_table(source, expected) for source in sources]
    known = None if examples is None else read_table(examples, expected)
    if need_text:
        tables = [_with_prediction(table, prediction, alone=known is not None) for table in tables]
        if known is None:
            tables = [_with_reference(table, reference) for table in tables]
    table = _pool([_with_id(table, id, known) for table in tables])
    if known is not None:
        table = _join(table, known, id, reference, need_text)
    if "id" not in table.frame.columns:
        return table.with_columns({"id": [str(number) for number in range(1, len(table) + 1)]})
    return table.with_columns({"id": unique_ids(table, "id", _REPEATED_ID)})


def _one_of(table: Table, usual: Sequence[str], flag: str) -> str | None:
    """The column under the first of the `usual` names, or else under just one of the others."""
    found = [title for name in usual if (title := table.find(name))]
    if len(found) > 1 and table.find(usual[0]) is None:
        raise InputError(
            f"{table.name}: '{found[0]}' or '{found[1]}' could be the {usual[0]}. Choose with {flag}."
        )
    return found[0] if found else None


def _lone_text(table: Table) -> str | None:
    """`text` or `report`, unless another column could be the text that is meant."""
    found = [
        title for name in (names.TEXT, "report", "findings", "impression") if (title := table.find(name))
    ]
    return found[0] if len(found) == 1 and names.key(found[0]) in (names.TEXT, "report") else None


def _with_prediction(table: Table, name: str | None, alone: bool) -> Table:
    """`alone`: the references come from elsewhere, so a lone column of text is the prediction."""
    column = (
        name or _one_of(table, names.PREDICTION, "--prediction") or (_lone_text(table) if alone else None)
    )
    remedy = "Name the column of generated text with --prediction."
    if list(table.frame.columns) == [names.TEXT]:
        remedy = "It holds texts alone, so give their references and attributes with --examples."
    column = table.require(column or "prediction", remedy)
    return table.with_columns({"prediction": prose(table, column)}, drop=[column])


def _reference_column(table: Table, name: str | None) -> str | None:
    return table.find(name) if name else _one_of(table, names.REFERENCE, "--reference")


def _with_reference(table: Table, name: str | None) -> Table:
    remedy = "Name the column of reference text with --reference, or join one with --examples."
    column = table.require(_reference_column(table, name) or name or "reference", remedy)
    return table.with_columns({"reference": filled_prose(table, column)}, drop=[column])


def _id_column(table: Table, name: str | None, other: Table | None) -> str | None:
    """`id`, or another usual name. One that tells the rows apart comes first, then one that `other` has too."""
    if name or table.find("id"):
        return table.find(name or "id")
    found = [title for usual in names.ID if (title := table.find(usual))]
    unique = [title for title in found if len(set(table.text(title))) == len(table)]
    if other is None:
        return next(iter(unique), None)
    return min(found, key=lambda title: (title not in unique, other.find(title) is None), default=None)


def _with_id(table: Table, name: str | None, examples: Table | None) -> Table:
    column = _id_column(table, name, examples)
    if name and column is None and (examples is None or examples.find(name) is None):
        table.require(name, "Name the column of ids with --id.")
    if column is None:
        return table
    # The column stays under its own name too: it may be the one to cluster by, or to join on.
    return table.with_columns(
        {"id": identifiers(table, column)}, drop=[column] if names.key(column) == "id" else []
    )


def _pool(tables: Sequence[Table]) -> Table:
    pooled = concat(tables)
    for table in tables:
        lacking = [title for title in pooled.frame.columns if table.find(title) is None]
        if "id" in lacking:
            raise InputError(f"{table.name} has no ids, but the other files do. Give it an 'id' column too.")
        if lacking:
            shown = ", ".join(title for title in lacking if names.could_be_name(title))
            log.warning(
                "%s lacks columns that the other files have, so they are empty: %s.", table.name, shown
            )
    return pooled


def _join(table: Table, examples: Table, id: str | None, reference: str | None, need_text: bool) -> Table:
    own_reference = _reference_column(table, reference) if need_text else None
    if own_reference:
        table = _with_reference(table, own_reference)
    theirs = _matching_id(table, examples, id)
    if "id" in table.frame.columns and theirs:
        table, examples = join_by_id(table, examples, theirs)
    else:
        table, examples = join_by_order(table, examples)
        if "id" not in table.frame.columns:
            examples = _with_id(examples, id, None)
    if need_text and not own_reference:
        examples = _with_reference(
            examples, reference or _reference_column(examples, None) or _lone_text(examples)
        )
        table = table.with_columns({"reference": examples.text("reference")})
    missing = [title for title in examples.frame.columns if table.find(title) is None]
    return table.with_columns({title: examples.frame[title].tolist() for title in missing})


def _matching_id(table: Table, examples: Table, name: str | None) -> str | None:
    """The column of `examples` that holds the most of the predictions' ids, of those named like ids."""
    if "id" not in table.frame.columns:
        return None
    if name and examples.find(name):
        return examples.find(name)
    ids = table.text("id")
    found = [title for usual in names.ID if (title := examples.find(usual))]
    same_name = [title for title in found if table.find(title) and identifiers(table, title) == ids]
    # A copy under a name such as study_id says more than "id" does.
    if same_name and names.key(same_name[-1]) != "id":
        return same_name[-1]
    wanted = set(ids)
    return max(found, key=lambda title: len(wanted.intersection(identifiers(examples, title))), default=None)
