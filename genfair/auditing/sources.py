"""The inputs of an audit: where they are, the settings that apply, and what is known of their origin."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from genfair import __version__
from genfair.config.audit import AuditSettings
from genfair.data.predictions import load_predictions
from genfair.data.tables import Source, Table
from genfair.errors import InputError
from genfair.files import file_hash, read_json
from genfair.progress import warn

Sources = Source | Sequence[Source]

_RECORDED = ("model", "training", "generation", "overlap")


class Request:
    """The validated settings of one call, and the tables that it reads."""

    def __init__(self, sources: Sequence[Source], options: Mapping[str, Any]) -> None:
        values = dict(options)
        self.examples: Source | None = values.get("examples")
        if isinstance(self.examples, pd.DataFrame):
            values["examples"] = "a DataFrame"
        if not _has_groups(values):
            values |= {key: value for key, value in _recipe_groups(sources).items() if not values.get(key)}
        self.settings = AuditSettings.parse(values, "Audit settings")
        self.paths = [path for source in (*sources, self.examples) if (path := _path(source))]

    def load(self, sources: Sequence[Source], *, need_ids: bool = False) -> Table:
        return load_predictions(
            [_file(source) for source in sources],
            prediction=self.settings.prediction,
            reference=self.settings.reference,
            id=self.settings.id,
            examples=self.examples,
            cluster=self.settings.cluster,
            need_text=bool(self.settings.text_metrics),
            need_ids=need_ids,
        )


def listed(sources: Sources, name: str) -> list[Source]:
    """One source or several, as a list."""
    found = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not found or not all(isinstance(each, str | os.PathLike | pd.DataFrame) for each in found):
        raise InputError(f"'{name}' must be a path or a DataFrame, or a list of at least one.")
    checked: list[Any] = found
    paths = [path.resolve() for source in checked if (path := _path(_file(source)))]
    for position, path in enumerate(paths):
        if path in paths[:position]:
            raise InputError(f"{path.name} is given twice as '{name}', and would count double. Give it once.")
    return checked


def origin(sources: Sequence[Source]) -> dict[str, Any]:
    """Each input with the record of its making, and at the top what all of them agree on."""
    return agreed_origin([_describe(_path(_file(source))) for source in sources])


def agreed_origin(inputs: list[dict[str, Any]]) -> dict[str, Any]:
    agreed = {
        key: inputs[0][key] if all(each[key] == inputs[0][key] for each in inputs) else None
        for key in _RECORDED
    }
    return agreed | {"inputs": inputs}


def software() -> dict[str, Any]:
    return {"genfair": __version__, "libraries": {name: version(name) for name in ("numpy", "scipy", "nltk")}}


def _has_groups(values: Mapping[str, Any]) -> bool:
    by = values.get("by")
    return not (by is None or (isinstance(by, list | tuple) and not by))


def _path(source: Source | None) -> Path | None:
    return None if source is None or isinstance(source, pd.DataFrame) else Path(source).expanduser()


def _file(source: Source) -> Source:
    """A run or evaluation folder stands for its predictions."""
    path = _path(source)
    if path is None or not path.is_dir():
        return source if path is None else path
    if not (path / "predictions.jsonl").is_file():
        raise InputError(f"{path} is a folder without predictions.jsonl. Name a file, or a finished run.")
    return path / "predictions.jsonl"


def _recipe_groups(sources: Sequence[Source]) -> dict[str, Any]:
    """`by` from the first run whose recipe has one, with the `cluster` that its intervals rest on."""
    for recipe in (path / "recipe.yaml" for source in sources if (path := _path(source))):
        if not recipe.is_file():
            continue
        try:
            section = yaml.safe_load(recipe.read_bytes()).get("audit") or {}
            if section.get("by"):
                return {"by": section["by"], "cluster": section.get("cluster")}
        except (yaml.YAMLError, AttributeError):
            raise InputError(f"{recipe} cannot be read as a recipe. Name the groups with --by.") from None
    return {}


def _describe(path: Path | None) -> dict[str, Any]:
    digest = file_hash(path) if path and path.is_file() else None
    record = _record(path, digest) if path else {}
    return {"file": str(path) if path else None, "sha256": digest} | {
        key: record[key] if isinstance(record.get(key), dict) else None for key in _RECORDED
    }


def _record(path: Path, digest: str | None) -> dict[str, Any]:
    beside = path.with_suffix(".meta.json")
    if not beside.is_file():
        return {}
    try:
        record = read_json(beside)
    except ValueError:
        record = None
    if isinstance(record, dict) and record.get("format") == 1 and record.get("predictions_sha256") == digest:
        return record
    warn("%s does not describe %s as it is now, so its settings read as unknown.", beside, path.name)
    return {}
