"""Kill runs with SIGKILL at random moments, resume them, and compare each with a run that was never stopped.

    python -m eval.benchmarks.faults --out eval/results/faults.json

The model is a tiny BART on made-up reports, with dropout, AdamW and `keep: best`. Each kill has a run of its
own. Of two ranks, the first, the second or both are killed, and a survivor has to end by itself.
"""

import argparse
import tempfile
from pathlib import Path

from genfair.files import write_json
from genfair.runs.provenance import training_software
from testbed.kills import kill_and_resume
from testbed.tiny import save_tiny_model
from testbed.tiny_runs import write_recipe


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "plan", nargs="*", default=["single=12", "ddp=12", "zero2=6", "zero3=6"], help="MODE=KILLS"
    )
    parser.add_argument("--out", type=Path)
    arguments, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        recipe = write_recipe(Path(folder), save_tiny_model(Path(folder) / "base", "bart"))
        for mode, kills in (part.split("=") for part in arguments.plan):
            results.append(kill_and_resume(recipe, mode, int(kills)))
            print(results[-1], flush=True)
    if arguments.out:
        write_json(arguments.out, {"runs": results, "versions": training_software()})


if __name__ == "__main__":
    main()
