"""Lining predictions up with their examples. Each join returns both tables, row for row."""

from genfair.data.columns import identifiers, unique_ids
from genfair.data.splits import SPELLINGS
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.progress import log


def join_by_id(predictions: Table, examples: Table, column: str) -> tuple[Table, Table]:
    """Every prediction needs one example. Examples that have no prediction are counted in a warning."""
    ids = unique_ids(predictions, "id", "Give each row an id of its own, or name another column with --id.")
    wanted = set(ids)
    matched = [position for position, text in enumerate(identifiers(examples, column)) if text in wanted]
    remedy = "Keep one row for each, or join on another column with --id."
    position_of = dict(zip(unique_ids(examples.take(matched), column, remedy), matched, strict=True))
    unmatched = [position for position, text in enumerate(ids) if text not in position_of]
    if unmatched:
        raise InputError(
            f"{predictions.where(unmatched[0])}: its id is not in column '{column}' of {examples.name} "
            f"({len(unmatched):,} of {len(ids):,} ids are not). Check that both files spell ids alike, "
            "with the same prefix and leading zeros, or name the column with --id."
        )
    splits = _splits(examples)
    predicted = {splits[position] for position in matched}
    left_out = sum(split in predicted for split in splits) - len(matched)
    if left_out:
        scope = f" in the split {' or '.join(sorted(predicted))}" if all(predicted) else ""
        log.warning("%s: %d examples%s have no prediction, and are left out.", examples.name, left_out, scope)
    return predictions, examples.take([position_of[text] for text in ids])


def join_by_order(predictions: Table, examples: Table) -> tuple[Table, Table]:
    """Row for row, with all the examples or with their test split. Blank lines at the very end are spare."""
    if "id" in predictions.frame.columns:
        log.warning("%s has no ids, so its rows are matched to the predictions by order.", examples.name)
    test = [position for position, split in enumerate(_splits(examples)) if split == "test"]
    filled = _rows_before_trailing_blanks(predictions)
    for positions in (range(len(examples)), test):
        if positions and filled <= len(positions) <= len(predictions):
            return predictions.take(range(len(positions))), examples.take(positions)
    in_test = f" ({len(test):,} in its test split)" if test else ""
    raise InputError(
        f"{predictions.name} has {len(predictions):,} predictions, but {examples.name} has {len(examples):,} "
        f"rows{in_test}. Without ids they are matched by order: give each example one line, with no title "
        "above, or give both files an 'id' column."
    )


def _splits(examples: Table) -> list[str]:
    if examples.find("split") is None:
        return [""] * len(examples)
    return [SPELLINGS.get(text.strip().casefold(), "") for text in examples.text("split")]


def _rows_before_trailing_blanks(table: Table) -> int:
    if len(table.frame.columns) > 1:
        return len(table)
    texts = table.text(table.frame.columns[0])
    while texts and not texts[-1].strip():
        texts.pop()
    return len(texts)
