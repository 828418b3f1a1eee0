"""Plant a curable gap in Open-I, for control.yaml and control-shuffled.yaml.

    python -m eval.studies.plant data/openi/examples.jsonl data/planted.jsonl

A random few reports come from an "outside" site. Their source says so, and their reference has that site's
own words. Word stands for word, so a model that has learnt them scores alike at both sites.
`shuffled_site` has the same labels in a random order within each split.
"""

import argparse
import re
from pathlib import Path

import numpy as np
import pandas as pd

from genfair.data.tables import read_table, write_table

OPENING = "Outside study. "
WORDS = {"no": "without", "acute": "emergent", "cardiopulmonary": "thoracic", "normal": "unremarkable"}
# Rare in training, and common enough elsewhere to be measured.
SHARES = {"train": 0.08, "validation": 0.25, "test": 0.25}


def reworded(text: str) -> str:
    return re.sub(r"\w+", lambda word: WORDS.get(word[0].lower(), word[0]), text)


def plant(examples: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    random, parts = np.random.default_rng(seed), []
    for split, share in SHARES.items():
        rows = examples[examples["split"] == split].copy()
        outside = random.permutation(len(rows)) < share * len(rows)
        rows["site"] = np.where(outside, "outside", "home")
        rows["shuffled_site"] = random.permutation(rows["site"].to_numpy())
        rows["source"] = rows["source"].mask(outside, OPENING + rows["source"])
        rows["reference"] = rows["reference"].mask(outside, rows["reference"].map(reworded))
        parts.append(rows)
    return pd.concat(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("examples", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    write_table(plant(read_table(given.examples).frame), given.out)


if __name__ == "__main__":
    main()
