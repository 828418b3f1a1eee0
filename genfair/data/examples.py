"""The table of examples that training and evaluation read."""

from collections.abc import Mapping, Sequence

from genfair.data import names
from genfair.data.columns import filled_prose, identifiers, refuse_footer, unique_ids
from genfair.data.splits import assign_splits, read_splits
from genfair.data.tables import Source, Table, read_table

REQUIRED = ("id", "source", "reference")


def load_examples(
    path: Source, seed: int = 0, require_split: bool = True, titles: Mapping[str, Sequence[str]] | None = None
) -> Table:
    """Checked examples: `id`, `source`, `reference`, `split`, any `patient_id` or `subject_id`, and the rest.

    Without a split column the rows are split by `seed`, unless `require_split` is false. `titles` gives
    the names under which to look for any of the first three, in order.
    """
    wanted = {name: (titles or {}).get(name) or [name] for name in REQUIRED}
    table = read_table(path, expected=[choices[0] for choices in wanted.values()])
    refuse_footer(table)
    remedy = "Examples need the columns id, source and reference."
    found = {
        name: table.require(next(filter(table.find, choices), choices[0]), remedy)
        for name, choices in wanted.items()
    }
    found |= {name: title for name in (*names.PATIENT, "split") if (title := table.find(name))}
    columns = {
        "id": unique_ids(table, found["id"]),
        "source": filled_prose(table, found["source"]),
        "reference": filled_prose(table, found["reference"]),
    }
    columns |= {name: identifiers(table, found[name]) for name in names.PATIENT if name in found}
    if "split" in found:
        columns["split"] = read_splits(table)
    elif require_split:
        columns["split"] = assign_splits(table, seed)
    # An id under another name, such as study_id, also stays under that name, for joins.
    replaced = [title for title in table.frame.columns if names.key(title) in names.keys(list(columns))]
    return table.with_columns(columns, drop=list({*replaced, found["source"], found["reference"]}))
