"""Four systems' released outputs on Open-I, as tables with their references."""

import json
from pathlib import Path

import pandas as pd


def released_tables(data: Path) -> dict[str, pd.DataFrame]:
    """`data` holds iu_predictions/ and openi/. Texts are as released: some are raw, and some spaced."""
    folder = data / "iu_predictions"
    test = json.loads((data / "openi/r2gen_annotation.json").read_text())["test"]
    reports = {study["id"]: study["report"] for study in test}
    cvt, moerad = (pd.read_csv(folder / f"{name}.csv") for name in ("cvt2distilgpt2", "moerad"))
    outputs, stated = (json.loads((folder / f"mrgrl_qwen_{n}.json").read_text()) for n in ("result", "refs"))
    texts = {
        "aamn": [(folder / f"aamn_{name}.csv").read_text().splitlines() for name in ("res", "gts")],
        "cvt2distilgpt2": [cvt.report, cvt.dicom_id.map(reports)],
        "moerad": [moerad.report, moerad.study_id.map(reports)],
        "mrgrl_qwen": [[outputs[key][0] for key in stated], [each[0] for each in stated.values()]],
    }
    return {
        name: pd.DataFrame({"prediction": predictions, "reference": references}).assign(
            third=lambda table: [f"part {row % 3}" for row in table.index]
        )
        for name, (predictions, references) in texts.items()
    }
