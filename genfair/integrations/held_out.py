"""The examples that a callback audits, in GenFair's columns or in TRL's."""

import os
from typing import Any

import pandas as pd

from genfair.data import names
from genfair.data.columns import required_texts
from genfair.data.finish_reasons import FINISH_REASON
from genfair.data.tables import Table, read_table
from genfair.errors import InputError
from genfair.integrations.turns import answer_of, is_conversation, turns_of

# GenFair's names, and then TRL's.
_SOURCES, _REFERENCES = ("source", "prompt", "messages"), (*names.REFERENCE, "completion", "messages")


def read_held_out(examples: Any, source: str | None, reference: str | None) -> Table:
    """The examples, with what the model reads under `source`, and texts under `reference`."""
    if hasattr(examples, "to_list") and hasattr(examples, "column_names"):  # A datasets.Dataset.
        examples = pd.DataFrame(examples.to_list(), dtype=object)
    if not isinstance(examples, str | os.PathLike | pd.DataFrame):
        raise InputError("'data' must be a path, a DataFrame or one split of a Dataset.")
    table = read_table(examples)  # type: ignore[arg-type]
    # Many data sets have a column `source` that says where a row is from.
    if not source and len(found := table.find_all(_SOURCES)) > 1:
        raise InputError(
            f"{table.name}: '{found[0]}' or '{found[1]}' could be the input. Choose with source=."
        )
    reads = table.require_any([source] if source else _SOURCES, "Name the input with source=.")
    if not source and table.find_any(names.IMAGES):
        raise InputError(
            f"{table.name} has images, and the callback gives a model text alone. Use genfair.evaluate on a "
            "checkpoint or, if text is all that the model reads, name its column with source=."
        )
    writes = table.require_any(
        [reference] if reference else _REFERENCES, "Name the text to write with reference=."
    )
    sources = table.frame[reads].tolist()
    if all(map(is_conversation, sources)):
        # TRL takes the assistant's turn at the end of a `prompt` as the start of the answer.
        sources = [turns_of(cell, keep_answer=reads == "prompt" != writes) for cell in sources]
    elif reads == writes:
        raise InputError(f"{table.name}: '{reads}' is both the source and the reference. Name two columns.")
    columns = {"source": sources, "reference": list(map(answer_of, table.frame[writes]))}
    table = table.with_columns(
        columns, drop=list({reads, writes, *table.spellings_of(*columns, "prediction", FINISH_REASON)})
    )
    return table.with_columns({"reference": required_texts(table, "reference")})
