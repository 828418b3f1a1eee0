"""Made-up predictions for the tests of audits, comparisons and reports."""

import numpy as np
import pandas as pd

REPORTS = [
    "No acute cardiopulmonary abnormality.",
    "The lungs are clear and the study is normal.",
    "Mild cardiomegaly.",
    "Small left pleural effusion.",
    "Right apical pneumothorax.",
    "Pulmonary edema with cardiomegaly.",
    "Bibasilar atelectasis and a rib fracture.",
]


def reports(patients=120, young_errors=0.1, old_errors=0.7, seed=0):
    """Two studies a patient. Every seed has the same examples. A wrong output is another report."""
    rows = np.arange(2 * patients)
    patient, draw = rows // 2, np.random.default_rng(seed)
    age = np.where(patient % 2, 70, 35)
    truth = np.random.default_rng(99).integers(len(REPORTS), size=len(rows))
    wrong = draw.random(len(rows)) < np.where(age > 65, old_errors, young_errors)
    written = (truth + wrong * draw.integers(1, len(REPORTS), size=len(rows))) % len(REPORTS)
    return pd.DataFrame(
        {
            "id": [f"study{row:04}" for row in rows],
            "patient_id": [f"person{number:04}" for number in patient],
            "age": age,
            "sex": np.where(patient // 2 % 2, "Female", "Male"),
            "reference": np.array(REPORTS)[truth],
            "prediction": np.array(REPORTS)[written],
        }
    )


def rated(means, size=60, noise=0.05, seed=0):
    """A `rating` around each group's mean, which it meets exactly. `size` is one number, or one a group."""
    draw, parts = np.random.default_rng(seed), []
    for (group, mean), rows in zip(means.items(), np.broadcast_to(size, len(means)), strict=True):
        scatter = draw.uniform(-noise, noise, rows)
        parts.append(pd.DataFrame({"site": group, "rating": mean + scatter - scatter.mean()}))
    frame = pd.concat(parts, ignore_index=True)
    return frame.assign(id=[f"study{row:04}" for row in frame.index], patient_id=frame.index)


def saved(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_json(path, orient="records", lines=True, double_precision=15)
    return path


def flat(text):
    """Terminal output without its line breaks."""
    return " ".join(text.split())
