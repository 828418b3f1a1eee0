"""Lining predictions up with their examples."""

from itertools import product

from genfair.data import names
from genfair.data.columns import identifiers, required_ids, unique_ids
from genfair.data.splits import split_names
from genfair.data.tables import Table
from genfair.errors import InputError
from genfair.progress import warn


def align(predictions: Table, examples: Table, id: str | None) -> tuple[Table, Table]:
    """Both tables, row for row: by id where both have one, and otherwise by order."""
    if id and "=" in id and not predictions.find(id):
        left, _, right = id.partition("=")
        remedy = "Write --id as the predictions' column, =, and the examples' column."
        return _by_id(
            predictions, examples, predictions.require(left, remedy), examples.require(right, remedy)
        )
    prediction_ids, example_ids = _id_columns(predictions, id), _id_columns(examples, id)
    if not prediction_ids or not example_ids:
        if prediction_ids:
            warn("%s has no ids, so its rows are matched to the predictions by order.", examples.name)
        return _by_order(predictions, examples)
    pairs = product(prediction_ids, example_ids)
    best = max(pairs, key=lambda pair: _join_rank(predictions, examples, *pair))
    return _by_id(predictions, examples, *best)


def add_columns(predictions: Table, examples: Table) -> Table:
    """The predictions, with the columns that only their aligned examples have."""
    added = {}
    for title in examples.frame.columns:
        if predictions.find(title) is None:
            added[title] = examples.frame[title].tolist()
        elif names.key(title) not in ("id", "prediction"):
            pairs = zip(predictions.text(title), examples.text(title), strict=True)
            differing = [row for row, (left, right) in enumerate(pairs) if left.split() != right.split()]
            if differing:
                warn(
                    f"{predictions.where(differing[0])}: '{title}' differs from that of "
                    f"{examples.where(differing[0])} ({len(differing)} such rows). "
                    "The predictions' values are used."
                )
    return predictions.with_columns(added)


def _id_columns(table: Table, name: str | None) -> list[str]:
    named = table.find(name) if name else None
    return [named] if named else table.find_all(names.ID)


def _join_rank(predictions: Table, examples: Table, left: str, right: str) -> tuple[bool, bool, int, bool]:
    """Ranks a join of the predictions' column `left` to the examples' column `right`.

    Two files' `id` may each be a row number, so a shared study_id says more.
    """
    ids, known = set(identifiers(predictions, left)), identifiers(examples, right)
    matches = [text for text in known if text in ids]
    is_one_to_one = len(matches) == len(set(matches))
    same_name = names.key(left) == names.key(right)
    return is_one_to_one and bool(matches), same_name and names.key(left) != "id", len(matches), same_name


def _by_id(predictions: Table, examples: Table, left: str, right: str) -> tuple[Table, Table]:
    """Every prediction needs one example. Examples that have no prediction are counted in a warning."""
    ids, known = required_ids(predictions, left), identifiers(examples, right)
    if set(known).isdisjoint(ids):
        ids, known = _without_suffixes(predictions, examples, ids, known)
    wanted = set(ids)
    matched = [position for position, text in enumerate(known) if text in wanted]
    unique_ids(examples.take(matched), right, "Keep one row for each, or join on another column with --id.")
    position_of = {known[position]: position for position in matched}
    unmatched = [position for position, text in enumerate(ids) if text not in position_of]
    if unmatched:
        raise InputError(
            f"{predictions.where(unmatched[0])}: its '{left}' is not in column '{right}' of {examples.name} "
            f"({len(unmatched):,} of {len(ids):,} are not). Check that both files spell ids alike, "
            "with the same prefix and leading zeros, or name the two columns, as in --id id=patient_id."
        )
    splits = split_names(examples)
    predicted = {splits[position] for position in matched}
    left_out = sum(split in predicted for split in splits) - len(matched)
    if left_out:
        is_part = all(predicted) and len(predicted) < 3
        scope = f" in the split {' or '.join(sorted(predicted))}" if is_part else ""
        warn("%s: %d examples%s have no prediction, and are left out.", examples.name, left_out, scope)
    return predictions, examples.take([position_of[text] for text in ids])


def _without_suffixes(
    predictions: Table, examples: Table, ids: list[str], known: list[str]
) -> tuple[list[str], list[str]]:
    """One side's ids cut at the first underscore, if they then stay distinct and are those of the other."""
    cut, cut_known = ([text.partition("_")[0] for text in side] for side in (ids, known))
    for table, ours, theirs in ((predictions, cut, known), (examples, ids, cut_known)):
        is_distinct = (len(set(ours)), len(set(theirs))) == (len(set(ids)), len(set(known)))
        if is_distinct and not set(theirs).isdisjoint(ours):
            warn("%s: its ids are matched without their suffix, from the first underscore on.", table.name)
            return ours, theirs
    return ids, known


def _by_order(predictions: Table, examples: Table) -> tuple[Table, Table]:
    """With all the examples, or with their test split. Blank lines past the last example are spare."""
    test = [position for position, split in enumerate(split_names(examples)) if split == "test"]
    required = len(predictions)
    if len(predictions.frame.columns) == 1:
        texts = predictions.text(predictions.frame.columns[0])
        required = max((number for number, text in enumerate(texts, 1) if text.strip()), default=0)
    choices = (range(len(examples)), test)
    fitting = [rows for rows in choices if rows and required <= len(rows) <= len(predictions)]
    if len(set(map(len, fitting))) > 1:
        raise InputError(
            f"{predictions.name} ends in blank lines. With them it matches all of {examples.name}, and "
            "without them its test split. Remove them, or give both files an 'id' column."
        )
    if fitting:
        return predictions.take(range(len(fitting[0]))), examples.take(fitting[0])
    in_test = f" ({len(test):,} in its test split)" if test else ""
    raise InputError(
        f"{predictions.name} has {len(predictions):,} predictions, but {examples.name} has {len(examples):,} "
        f"rows{in_test}. Without ids they are matched by order: give each example one line, with no title "
        "above, or give both files an 'id' column."
    )
