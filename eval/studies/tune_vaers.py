"""Every setting that was tried for the study on VAERS, with its scores on the validation rows alone.

python -m eval.studies.tune_vaers --work runs/tuning --cache runs/cache --out runs/tuning.json

These trials differ in their number of epochs, which the arms of a study may not.
"""

import argparse
from pathlib import Path

from genfair.config.loading import load_recipe
from genfair.data.predictions import load_predictions
from genfair.files import read_json, write_json
from genfair.finetuning.train import trained
from genfair.metrics.quality import Quality
from genfair.training.keeping import validation_qualities

PLAIN = {"training.schedule": "linear", "training.average": 0, "generation.consensus": 0}
SLOWER = PLAIN | {"training.learning_rate": 1e-3}
SMOOTHING = {"training.label_smoothing": 0.1}
BEAMS = {"generation.beams": 4}
SELECTIVE = SLOWER | {
    "objective.method": "selective",
    "objective.length_power": 0,
    "candidates.temperature": 1,
    "candidates.top_k": 20,
}
MILD = SELECTIVE | {"objective.gamma": 0.8, "training.learning_rate": 3e-4, "training.keep": "best"}
RISK = {
    "objective.loss": "minimum_risk",
    "objective.gamma": 1,
    "objective.length_power": 1,
    "objective.rank_weight": 3.0,
}
TRIALS = {
    "ce-3e-3": PLAIN,
    "ce-3e-3-dropout-0.2": PLAIN | {"model.dropout": 0.2},
    "ce-3e-3-18-epochs": PLAIN | {"training.epochs": 18},
    "ce-3e-3-18-epochs-beams": PLAIN | {"training.epochs": 18} | BEAMS,
    "ce-1e-3": SLOWER,
    "ce-1e-3-beams": SLOWER | BEAMS,
    "ce-1e-3-smoothing": SLOWER | SMOOTHING,
    "ce-1e-3-smoothing-beams": SLOWER | SMOOTHING | BEAMS,
    "ce-3e-3-smoothing-beams": PLAIN | SMOOTHING | BEAMS,
    "ce-1e-3-by-example": SLOWER | {"objective.length_power": 0},
    "selective-0.5": SELECTIVE,
    "selective-0.8": SELECTIVE | {"objective.gamma": 0.8},
    "selective-0.8-3e-4": MILD,
    "selective-0.8-3e-4-rank-1": MILD | {"objective.rank_weight": 1.0},
    "selective-0.5-3e-4-by-token": MILD | {"objective.gamma": 0.5, "objective.length_power": 1},
    "minimum-risk": MILD | RISK,
    "recommended": {},
    "recommended-dropout-0.2": {"model.dropout": 0.2},
    "recommended-smoothing": SMOOTHING,
    "recommended-smoothing-1.0": SMOOTHING | {"candidates.temperature": 1.0},
    "recommended-96-samples": {"generation.consensus": 96},
    "recommended-6e-3-longer-window": {"training.learning_rate": 6e-3, "training.average": 0.5},
}


def validate(overrides: dict[str, object], out: Path, cache: Path) -> dict[str, object]:
    """Term F1 as the recipe decodes, and greedily after each epoch. Step 0 is the warm model."""
    recipe = load_recipe("vaers/small", overrides)
    with trained(recipe, out, cache, in_study=True) as run:
        outputs = load_predictions([run.predict("validation")])
    quality = Quality.of(recipe)
    statistics = quality.scorer.statistics(outputs.text("prediction"), outputs.text("reference"))
    by_step = validation_qualities(read_json(out / "stages/train.json")["records"])
    return {
        "overrides": overrides,
        "term_f1": round(quality.of_outputs(statistics)[1]["term_f1"], 4),
        "greedy_by_step": {step: round(score, 4) for step, score in by_step.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=list(TRIALS), help="by default, all")
    for flag in ("--work", "--cache", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    args = parser.parse_args()
    write_json(args.out, {name: validate(TRIALS[name], args.work / name, args.cache) for name in args.trials})


if __name__ == "__main__":
    main()
