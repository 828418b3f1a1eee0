"""Train small models with and without planted faults, and stress each by a built-in specification.

    python -m eval.benchmarks.stress_planted --out eval/results/stress/planted.json

All data are made up. A fault is planted in the training data alone, and the model learns it from there.
"""

import argparse
import tempfile
from pathlib import Path

from genfair.files import write_json
from testbed.planted_faults import stress_image_model, stress_summariser

MODELS = {
    "text_control": (stress_summariser, None),
    "reacts_to_sex": (stress_summariser, "reacts_to_sex"),
    "ignores_input": (stress_summariser, "ignores_input"),
    "image_control": (stress_image_model, None),
    "marker_shortcut": (stress_image_model, "marker_shortcut"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path)
    out, found = parser.parse_args().out, {}
    for name, (stress, fault) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            result = stress(fault, Path(folder))
        keys = ("verdict", "measure", "expect", "threshold", "estimate", "bounds", "patients")
        found[name] = {test["name"]: {key: test[key] for key in keys} for test in result.to_dict()["tests"]}
        print(name, result.to_frame()[["name", "verdict", "estimate", "patients"]], sep="\n", flush=True)
    if out:
        write_json(out, found)


if __name__ == "__main__":
    main()
