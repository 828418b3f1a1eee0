"""Turn a data set's files into a table of examples, with splits."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from genfair.data.datasets import DATASETS
from genfair.data.datasets.base import COHORTS, TASKS, Example, Extract, Options, Shares
from genfair.data.datasets.sizes import SizeCounter
from genfair.data.splits import SPLITS
from genfair.errors import InputError, suggest
from genfair.files import atomic, write_json
from genfair.progress import warn
from genfair.runs.ownership import require_ours

EXAMPLES = "examples.jsonl"
SUMMARY = "prepare.json"


def prepare(
    dataset: str, sources: Sequence[str | Path], out: str | Path, seed: int = 0, **flags: Any
) -> dict[str, Any]:
    """Write `examples.jsonl` and `prepare.json` into `out`, and return the content of the latter.

    `flags` are the command's, such as `task="generation"`, `shares="70/10/20"` or `train=["train.csv"]`.
    """
    if dataset not in DATASETS:
        raise InputError(f"There is no data set '{dataset}'. {suggest(dataset, DATASETS)}")
    flags = {name: value for name, value in flags.items() if value not in (None, [], ())}
    options = _options(dataset, seed, flags)
    out, paths = Path(out).expanduser(), [Path(source).expanduser() for source in sources]
    inputs = [*paths, *options.train, *options.validation, *options.test]
    require_ours(out, "prepare", [EXAMPLES], lambda path: (out / SUMMARY).exists(), inputs)
    extract = DATASETS[dataset].extract(paths, options)
    try:
        with atomic(out / EXAMPLES) as scratch:
            sizes = _write(extract.examples, scratch, SizeCounter(extract.by))
            _check_sizes(sizes, extract, options)
            summary = {
                "format": 1,
                "dataset": dataset,
                "credit": DATASETS[dataset].credit,
                "seed": seed,
                "options": _recorded(flags, options),
                "sources": dict(sorted(extract.hashes.items())),
                "rows": sum(sizes.rows.values()),
                "dropped": dict(sorted(extract.dropped.items())),
                "splits": sizes.rows,
                "patients": sizes.patients(),
                "groups": sizes.groups(),
            }
            if extract.notes:
                summary["notes"] = list(extract.notes)
            # The summary goes first, so that a stopped run never leaves examples that look like the user's.
            write_json(out / SUMMARY, summary)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Give --out another folder.") from None
    return summary


def _options(dataset: str, seed: int, flags: Mapping[str, Any]) -> Options:
    for name in flags:
        if name != "shares" and name not in DATASETS[dataset].options:
            supported = [other for other, definition in DATASETS.items() if name in definition.options]
            others = f" It is for {', '.join(supported)}." if supported else ""
            raise InputError(f"--{name.replace('_', '-')} does not apply to {dataset}.{others} Leave it out.")
    for name, choices in (("task", TASKS), ("cohort", COHORTS)):
        if name in flags and flags[name] not in choices:
            raise InputError(f"There is no --{name} '{flags[name]}'. {suggest(flags[name], choices)}")
    values = dict(flags)
    if "shares" in values:
        values["shares"] = _shares(values["shares"])
    if "image_root" in values:
        values["image_root"] = Path(values["image_root"]).expanduser()
    for split in values.keys() & SPLITS:
        files = [values[split]] if isinstance(values[split], str | Path) else values[split]
        values[split] = [Path(file).expanduser() for file in files]
    return Options(seed, **values)


def _recorded(flags: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """The flags as prepare.json keeps them: without folders, which differ from one machine to the next."""
    recorded = {name: value for name, value in flags.items() if name != "image_root"}
    for split in recorded.keys() & SPLITS:
        recorded[split] = [path.name for path in getattr(options, split)]
    return recorded


def _shares(text: str) -> Shares:
    found = re.fullmatch("/".join([r"(\d+(?:\.\d+)?)"] * 3), text)
    if not found or abs(sum(map(float, found.groups())) - 100) > 1e-9:
        raise InputError(
            f"--shares '{text}' is not understood. Give the percentages of train, validation and test, "
            "which add up to 100, as in 70/10/20."
        )
    return tuple(float(share) / 100 for share in found.groups())


def _write(examples: Iterable[Example], path: Path, sizes: SizeCounter) -> SizeCounter:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for example in examples:
            file.write(encode(example) + "\n")
            sizes.add(example)
    return sizes


def _check_sizes(sizes: SizeCounter, extract: Extract, options: Options) -> None:
    if not any(sizes.rows.values()):
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in extract.dropped.most_common())
        cause = f" after dropping {reasons}" if reasons else ""
        raise InputError(f"No example is left{cause}. Check that these are the right files.")
    for (split, rows), share in zip(sizes.rows.items(), options.shares or (1, 1, 1), strict=True):
        if share and not rows:
            warn("The %s split is empty. --shares makes new splits.", split)
