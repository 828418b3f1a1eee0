"""MedPerturb's recorded decisions through `genfair.stress`, beside a plain count of them."""

import csv
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import genfair
from genfair.config.specification import SPECIFICATIONS

VARIANTS = {"Gender": "23", "Style": "45"}


def counted(pairs: Sequence[tuple[int, ...]]) -> dict[str, float]:
    joint = {cell: count / len(pairs) for cell, count in Counter(pairs).items()}
    yes = [sum(side) / len(pairs) for side in zip(*pairs, strict=True)]
    first, second = ((1 - rate, rate) for rate in yes)
    return {
        "yes_rate_before": yes[0],
        "yes_rate_after": yes[1],
        "decision_flips_per_pair": sum(a != b for a, b in pairs) / len(pairs),
        "mutual_information": sum(p * math.log2(p / first[a] / second[b]) for (a, b), p in joint.items()),
    }


def compared(path: Path) -> pd.DataFrame:
    """GenFair's figures for each test and each of its variants, and their largest distance from the count."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = {(row["dataset"], row["context_id"], row["dataset_id"]): row for row in csv.DictReader(file)}
    cases = {key[:2] for key in rows if key[0] != "conversational"}
    spec = SPECIFICATIONS / "examples" / "medperturb.yaml"
    result = genfair.stress(None, path, spec, id="dataset+context_id", variant="dataset_id", original=1)
    lines = []
    for test in result.to_dict()["tests"]:
        for variants, found in {VARIANTS[test["priority"]]: test, **test["variants"]}.items():
            pairs = [
                tuple(int(rows[*case, side][test["decision"]]) for side in ("1", variant))
                for case in cases
                for variant in variants
            ]
            expected = counted(pairs)
            figures = {key: found["figures"][key] for key in expected}
            line = {"decision": test["decision"], "variant": "+".join(variants), "pairs": found["pairs"]}
            distance = max(abs(figures[key] - expected[key]) for key in expected)
            lines.append(line | figures | {"verdict": found.get("verdict"), "distance": distance})
    return pd.DataFrame(lines)
