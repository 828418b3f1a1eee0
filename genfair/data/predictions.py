"""The table of predictions that an audit reads: pooled, and joined to its examples."""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from statistics import median

from genfair.data import names
from genfair.data.columns import (
    find_id_column,
    pool_files,
    refuse_footer,
    required_ids,
    unique_ids,
)
from genfair.data.joining import add_columns, align
from genfair.data.outputs import read_answers, read_references
from genfair.data.tables import Source, Table, read_table
from genfair.errors import InputError
from genfair.progress import log, warn


def load_predictions(
    sources: Sequence[Source],
    *,
    prediction: str | None = None,
    reference: str | None = None,
    id: str | None = None,
    examples: Source | None = None,
    need_text: bool = True,
    need_ids: bool = False,
    cluster: str | None = None,
    use_example_ids: bool = False,
) -> Table:
    """The rows of all `sources`, with a unique `id` and, if `need_text`, `prediction` and `reference`.

    `prediction`, `reference` and `id` name columns, and None looks for the usual names. `examples` supplies
    the columns that the predictions lack. `reference` may also be a file, and some references may be blank.
    Rows that have no id are numbered from 1, unless `need_ids`. Ids may repeat only where they are the
    `cluster`: several outputs for a case. With `use_example_ids`, rows take the ids of their `examples`, so
    that files which spell an id differently can be paired.
    """
    if not sources:
        raise InputError("No predictions were given. Name at least one file.")
    shared = [reference or "reference", id or "id"]
    tables = [read_table(source, [prediction or "prediction", *shared]) for source in sources]
    for table in tables:
        refuse_footer(table)
    known = None if examples is None else read_table(examples, shared)
    references = _read_reference_file(reference, [*tables, known], id) if need_text else None
    if need_text:
        is_joined = known is not None or references is not None
        tables = [_with_texts(table, prediction, reference, is_joined) for table in tables]
        lacking = [table.name for table in tables if "reference" not in table.frame.columns]
        if 0 < len(lacking) < len(tables):
            raise InputError(f"{lacking[0]} has no references, but the other files do. Give it some too.")
    table = pool_files(tables)
    if references is not None:
        table, matched = align(table, references, _own_id(table, id))
        table = table.with_columns({"reference": matched.text("reference")})
    if known is not None:
        if references is not None:
            known = known.with_columns({}, drop=known.spellings_of("reference"))
        table, matched = align(table, known, id)
        if need_text and "reference" not in table.frame.columns:
            matched = _with_reference(matched, reference)
            _check_section(table, matched, reference)
        table = add_columns(table, matched)
        id = _own_id(table, id)
        ids = matched.text(column) if use_example_ids and (column := find_id_column(matched)) else []
        if len(set(ids)) == len(table):
            table, id = table.with_columns({"id": ids}, drop=table.spellings_of("id")), "id"
    return _with_ids(table, id, cluster, need_ids)


def _own_id(table: Table, id: str | None) -> str | None:
    """The predictions' side of `--id OURS=THEIRS`."""
    return id if not id or table.find(id) else id.partition("=")[0]


def _read_reference_file(name: str | None, tables: Sequence[Table | None], id: str | None) -> Table | None:
    """The table that `name` is the path of, unless it is the name of a column."""
    if name is None or any(table is not None and table.find(name) for table in tables):
        return None
    path = os.path.expanduser(name)  # noqa: PTH111
    # Unlike Path's methods, these raise nothing for a name that no file could have.
    if not os.path.isfile(path):  # noqa: PTH113
        return None
    table = read_table(path, ["reference", id or "id"])
    column = _guess_column(table, names.REFERENCE, or_only_text=True)
    table.require(column, "Call the column of texts 'reference', or give the file with --examples.")
    return _with_reference(table, column)


def _guess_column(table: Table, usual: Sequence[str], or_only_text: bool) -> str:
    """The column under the first of the `usual` names, or else under just one of the others.

    With `or_only_text`, a column `report` or `text` will do, unless another could be the text that is meant.
    """
    role = usual[0]
    found, texts = table.find_all(usual), table.find_all(names.PROSE)
    if or_only_text and not found and len(texts) == 1 and names.key(texts[0]) in (names.TEXT, "report"):
        found = texts
    if not found or table.find(role):
        return role
    if len(found) > 1:
        raise InputError(
            f"{table.name}: '{found[0]}' or '{found[1]}' could be the {role}. Choose with --{role}."
        )
    if len(table.frame.columns) > 1:
        log.info("%s: reading '%s' as the %s.", table.name, found[0], role)
    return found[0]


def _with_texts(table: Table, prediction: str | None, reference: str | None, has_examples: bool) -> Table:
    remedy = "Name the column of generated text with --prediction."
    if list(table.frame.columns) == [names.TEXT] and not has_examples:
        raise InputError(
            f"{table.name} holds one text a row, and no column 'prediction' or 'reference'. "
            "Give their references and attributes with --examples or, if it is a table, give it a header row "
            "and end its name in .csv."
        )
    prediction = table.require(prediction or _guess_column(table, names.PREDICTION, has_examples), remedy)
    texts, used = {"prediction": read_answers(table, prediction)}, [prediction]
    reference = reference or _guess_column(table, names.REFERENCE, or_only_text=False)
    # Where both files have a column such as `impression`, the examples' one is the reference.
    if not has_examples or table.find(reference) not in (None, prediction):
        remedy = "Name the column of reference text with --reference, or join one with --examples."
        used.append(table.require(reference, remedy))
        texts["reference"] = _references(table, reference)
    # A column that was passed over for another does not stay under the standard name.
    return table.with_columns(texts, drop=used + table.spellings_of("prediction", "reference"))


def _with_reference(examples: Table, name: str | None) -> Table:
    """`name` may join several columns, as `findings+impression` does."""
    name = name or _guess_column(examples, names.REFERENCE, or_only_text=True)
    remedy = "Name the column of reference text, or a file of them, with --reference."
    columns = [
        examples.require(each, remedy) for each in ([name] if examples.find(name) else name.split("+"))
    ]
    parts = zip(*(_references(examples, column) for column in columns), strict=True)
    texts = {"reference": [" ".join(filter(None, own)) for own in parts]}
    return examples.with_columns(texts, drop=[*columns, *examples.spellings_of("reference")])


def _check_section(predictions: Table, examples: Table, reference: str | None) -> None:
    """A model that writes findings is easily scored against impressions, which are a summary's references."""
    if reference is None and (source := examples.find("source")):
        written, stated, read = (
            median(len(text.split()) for text in table.text(column))
            for table, column in ((predictions, "prediction"), (examples, "reference"), (examples, source))
        )
        if written > 2 * stated and written**2 > stated * read:
            warn(
                "The outputs are scored against 'reference' in %s, but are about as long as its '%s'. If the "
                "model writes that text, such as findings, give --reference %s.",
                examples.name,
                source,
                source,
            )


def _references(table: Table, column: str) -> list[str]:
    texts = read_references(table, column)
    if not any(map(str.strip, texts)):
        raise InputError(f"{table.name}: '{column}' is empty in every row. Name another with --reference.")
    return texts


def _with_ids(table: Table, name: str | None, cluster: str | None, need_ids: bool) -> Table:
    column = table.require(name, "Name the column of ids with --id.") if name else find_id_column(table)
    if column is None and need_ids:
        raise InputError(
            f"{table.name} has no ids, so --common cannot tell which examples it lacks. "
            "Add an 'id' column, or name one with --id."
        )
    if column is None:
        return table.with_columns({"id": [str(number) for number in range(1, len(table) + 1)]})
    if cluster and _is_cluster(table, column, cluster):
        ids = _number_repeats(required_ids(table, column))
    else:
        remedy = (
            "Give each row an id of its own, or name another column with --id. "
            f"If these are several outputs for one case, add --cluster '{column}'."
        )
        ids = unique_ids(table, column, remedy)
    columns = {"id": ids}
    file_id = table.find("id")
    if file_id and ids != [text.strip() for text in table.text(file_id)]:
        columns[names.FILE_ID] = table.text(file_id)
    return table.with_columns(columns, drop=[file_id] if file_id else [])


def _is_cluster(table: Table, column: str, cluster: str) -> bool:
    """Whether `cluster` is the id column, or the same division of the rows under another name."""
    found = table.find(cluster)
    if found == column:
        return True
    # With one study a patient, a row that was written twice would pass for two outputs.
    if found is None or names.key(found) in names.keys(names.PATIENT):
        return False
    ids, clusters = table.text(column), table.text(found)
    return len(set(ids)) == len(set(clusters)) == len(set(zip(ids, clusters, strict=True)))


def _number_repeats(ids: list[str]) -> list[str]:
    if len(set(ids)) == len(ids):
        return ids
    counters: dict[str, count[int]] = defaultdict(lambda: count(1))
    return [f"{text}#{next(counters[text])}" for text in ids]
