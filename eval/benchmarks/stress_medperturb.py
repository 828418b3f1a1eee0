"""MedPerturb's recorded decisions through `genfair.stress`, beside a plain count that shares no code with it.

python -m eval.benchmarks.stress_medperturb data.csv --out eval/results/stress/medperturb.csv
"""

import argparse
from pathlib import Path

from testbed.medperturb import compared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path)
    given = parser.parse_args()
    found = compared(given.data)
    print(f"{len(found)} rows of 4 figures, at most {found['distance'].max():.1g} from the count.")
    if given.out:
        found.to_csv(given.out, index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
