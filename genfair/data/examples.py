"""The table of examples that training and evaluation read."""

from genfair.data import names
from genfair.data.columns import filled_prose, identifiers, refuse_footer, unique_ids
from genfair.data.splits import assign_splits, read_splits
from genfair.data.tables import Source, Table, read_table

REQUIRED = ("id", "source", "reference")


def load_examples(path: Source, seed: int = 0, require_split: bool = True) -> Table:
    """Checked examples: `id`, `source`, `reference`, `split`, any `patient_id` or `subject_id`, and the rest.

    Without a split column the rows are split by `seed`, unless `require_split` is false.
    """
    table = read_table(path, expected=REQUIRED)
    refuse_footer(table)
    remedy = "Examples need the columns id, source and reference."
    found = {name: table.require(name, remedy) for name in REQUIRED}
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
    return table.with_columns(columns, drop=list(found.values()))
