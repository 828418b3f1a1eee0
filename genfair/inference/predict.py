"""`genfair predict`: a table, with a model's output for each row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from genfair.auditing.finish_reasons import about_finish_reasons
from genfair.auditing.sources import paths_of
from genfair.config.evaluation import SamplingSettings
from genfair.config.options import PredictOptions, require_known_keywords
from genfair.config.recipe import FREE_GENERATION_KEYS, GenerationSettings
from genfair.data import names
from genfair.data.finish_reasons import FAILED, FINISH_REASON, UNANSWERED, Completion
from genfair.data.formats.reading import JSON, suffix_of
from genfair.data.images import check_images
from genfair.data.tables import Source, Table, read_table, table_hash, with_index_columns
from genfair.errors import InputError
from genfair.inference.examples import ROW, Task
from genfair.inference.opening import open_target
from genfair.inference.protocol import Model, Writer
from genfair.inference.stage import output_columns
from genfair.progress import log, warn
from genfair.runs.output_file import OutputFile

Columns = dict[str, list[Any]]


def predict(
    model: Model, data: Source, out: str | Path | None = None, **options: Unpack[PredictOptions]
) -> pd.DataFrame:
    """Write an output for each row of `data`, which needs no references.

        table = genfair.predict("runs/selective", new_reports)

    Args:
        model: a run folder, a model's folder, a hub id, or a server's URL with `served_model`. Or a function
            that takes a list of prompts and returns a text for each, or None for one that it refuses. If it
            has a parameter `images`, it is also given each row's PIL images.
        data: a table with the model's input in `source` or `images`, as a path or a DataFrame.
        out: a file for the result. With one, a call that was stopped resumes.
        **options: the flags of `genfair predict`, as keywords.

    Returns:
        The rows of `data` in their order, with `prediction` and `finish_reason`. With `samples`, the list
        `candidates` takes the place of `prediction`.
    """
    given = {key: value for key, value in options.items() if value is not None}
    require_known_keywords("predict", given, PredictOptions)
    file = None if out is None else OutputFile(Path(out).expanduser(), paths_of([data]))
    sampling = _sampling(given, file)
    table = read_table(data, [str(given.get("source", "source")), "id"])
    task = Task("predict", data, given, table=table)
    with open_target(model, task, file.path if file else Path()) as target:
        ranks, writer, examples = target.start(), target.writer(), target.examples
        sampling = sampling and writer.sampling(sampling)
        if writer.reads_images:
            examples = ranks.on_main(lambda: check_images(target.examples, {}))
        keys = examples.text("id" if sampling else ROW)
        sources = dict(zip(keys, writer.encode(examples), strict=True))
        for message in writer.inspect(examples, references=False)[1]:
            warn(message)
        if file is None:
            return _joined(data, table, examples, _write(writer, sources, sampling, None)[0])

        model_hash = ranks.on_main(writer.fingerprint)
        identity = writer.settings.identity(model_hash) | {"data": {"contents": table_hash(examples)}}
        identity["sampling"] = sampling.model_dump() if sampling else {}
        with file.claimed(identity, ranks) as unfinished:
            if writer.is_repeatable and ranks.on_main(file.is_finished):
                log.info("predict: already done")
                ranks.on_main(file.discard_unfinished)
                return _joined(data, table, examples, _stored(file.path, bool(sampling)))
            columns, failed = _write(writer, sources, sampling, unfinished)
            result, record = _joined(data, table, examples, columns), writer.provenance(model_hash)
            if sampling:
                limit = {"max_tokens": record["generation"].get("max_tokens")}
                record["generation"] = limit | identity["sampling"]
            ranks.on_main(lambda: file.write(with_index_columns(result), record, identity, failed))
            return result


def _sampling(options: Mapping[str, Any], file: OutputFile | None) -> SamplingSettings | None:
    values = {key: options[key] for key in SamplingSettings.model_fields if key in options}
    if not values:
        return None
    if "samples" not in values:
        raise InputError(f"--{min(values).replace('_', '-')} is for sampling. Add --samples N.")
    searching = GenerationSettings.model_fields.keys() - {"max_tokens", *FREE_GENERATION_KEYS}
    if unused := searching & options.keys():
        raise InputError(f"--{min(unused).replace('_', '-')} does not apply to --samples. Leave it out.")
    if file and suffix_of(file.path) not in (*JSON, ".parquet"):
        raise InputError(f"{file.path} cannot hold lists of samples. End its name in .jsonl or .parquet.")
    return SamplingSettings.parse(values, "predict")


def _write(
    writer: Writer[Any], sources: Mapping[str, Any], sampling: SamplingSettings | None, saved: Path | None
) -> tuple[Columns, int]:
    """The new columns, and the number of requests that failed."""
    if sampling:
        rows = writer.sample(sources, sampling, saved)
        outputs, columns = [output for row in rows for output in row], _sample_columns(rows)
    else:
        outputs = writer.complete(sources, saved)
        columns = output_columns(outputs)
    counts = Counter(output.finish_reason for output in outputs)
    for message in about_finish_reasons({"overall": {**counts, "rows": len(outputs)}, "attributes": {}}):
        warn(message)
    return columns, sum(counts[reason] for reason in FAILED)


def _sample_columns(rows: Sequence[Sequence[Completion]]) -> Columns:
    """A sample without an answer is no candidate. It keeps its place among the finish reasons."""
    reasons = [[output.finish_reason for output in row] for row in rows]
    texts = [[text for text, reason in row if reason not in UNANSWERED] for row in rows]
    return {"candidates": texts} | ({FINISH_REASON: reasons} if any(map(any, reasons)) else {})


def _stored(path: Path, is_sampled: bool) -> Columns:
    table = read_table(path)
    if not is_sampled:
        return {name: table.text(name) for name in ("prediction", FINISH_REASON)}
    return {name: table.frame[name].tolist() for name in table.find_all(["candidates", FINISH_REASON])}


def _joined(data: Source, table: Table, examples: Table, columns: Columns) -> pd.DataFrame:
    """The predicted rows as they were given, with `columns`. A DataFrame keeps its index and its types."""
    rows = examples.frame[ROW].tolist()
    frame = (data if isinstance(data, pd.DataFrame) else table.frame).take(rows)
    if stale := table.spellings_of(*columns, FINISH_REASON):
        warn(
            "%s has a column '%s' already. The result has the new outputs in its place.", table.name, stale[0]
        )
        frame = frame.drop(columns=stale, errors="ignore")
    if "candidates" in columns:  # Training finds them under `id`.
        ids, title = examples.text("id"), table.find("id")
        if title and [text.strip() for text in table.take(rows).text(title)] != ids:
            frame, title = frame.rename(columns={title: names.FILE_ID}), None
        columns = columns if title else {"id": ids} | columns
    return frame.assign(**{name: pd.Series(cells, dtype=object).array for name, cells in columns.items()})
