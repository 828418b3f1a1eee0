"""The rule labeler on Open-I: agreement with the manual MeSH codes and with a peer's labels, and speed.

    python -m eval.benchmarks.labeler OPENI_FOLDER --half odd

The rules are developed on the even-numbered reports. The odd-numbered ones are for the reported figure only.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from genfair.data.datasets.openi import Report, read_reports
from genfair.files import write_json
from genfair.metrics.chexpert import OBSERVATIONS, Labeler, load_labeler, positives

# How an observation's codes begin. A code is a heading and its qualifiers: "Cardiac Shadow/enlarged/mild".
CODES = {
    "Cardiomegaly": ("Cardiomegaly", "Cardiac Shadow/enlarged", "Cardiac Shadow/borderline"),
    "Atelectasis": ("Pulmonary Atelectasis",),
    "Pleural Effusion": ("Pleural Effusion", "Hydropneumothorax"),
    "Pneumothorax": ("Pneumothorax", "Hydropneumothorax"),
    "Edema": ("Pulmonary Edema", "Heart Failure"),
    "Consolidation": ("Consolidation",),
    "Pneumonia": ("Pneumonia",),
    "Fracture": ("Fractures, Bone",),
}
Bools = NDArray[np.bool_]


def f1(found: Bools, truth: Bools) -> float:
    return round(float(2 * (found & truth).sum() / max(found.sum() + truth.sum(), 1)), 4)


def agreement(found: Bools, truth: Bools, names: Sequence[str]) -> dict[str, Any]:
    draws = np.random.default_rng(0).integers(len(truth), size=(2000, len(truth)))
    interval = np.quantile([f1(found[rows], truth[rows]) for rows in draws], [0.025, 0.975])
    return {
        "micro_f1": f1(found, truth),
        "micro_f1_ci": interval.round(4).tolist(),
        "observations": {
            name: {
                "f1": f1(ours, theirs),
                "both": int((ours & theirs).sum()),
                "extra": int((ours & ~theirs).sum()),
                "missed": int((~ours & theirs).sum()),
            }
            for name, ours, theirs in zip(names, found.T, truth.T, strict=True)
        },
    }


def coded(reports: Sequence[Report], codes: Sequence[tuple[str, ...]]) -> Bools:
    return np.array([[any(c.startswith(starts) for c in r.mesh) for starts in codes] for r in reports])


def eight(labels: NDArray[np.float64]) -> NDArray[np.float64]:
    return labels[:, [OBSERVATIONS.index(name) for name in CODES]]


def against_mesh(labeler: Labeler, reports: Sequence[Report]) -> dict[str, Any]:
    labels = eight(labeler.label([whole_text(report) for report in reports]))
    found, truth = positives(labels, "positive"), coded(reports, list(CODES.values()))
    return {
        "reports": len(reports),
        **agreement(found, truth, list(CODES)),
        "extra_that_are_uncertain": int(((labels == -1) & ~truth).sum()),
        "micro_f1_uncertain_negative": f1(positives(labels, "negative"), truth),
        "micro_f1_first_heading_only": f1(found, coded(reports, [codes[:1] for codes in CODES.values()])),
    }


def against_peer(labeler: Labeler, reports: Sequence[Report], path: Path) -> dict[str, Any]:
    """The peer labelled the findings alone, so both sides are judged on those."""
    peer = pd.read_csv(path, index_col="report_number")
    reports = [report for report in reports if report.findings and report.number in peer.index]
    ours = labeler.label([report.findings for report in reports])
    theirs = peer.loc[[report.number for report in reports], list(OBSERVATIONS)].to_numpy()
    truth = coded(reports, list(CODES.values()))
    return {
        "reports": len(reports),
        **agreement(positives(ours, "positive"), positives(theirs, "positive"), OBSERVATIONS),
        "micro_f1_against_mesh": {
            name: f1(positives(eight(labels), "positive"), truth)
            for name, labels in {"ours": ours, "peer": theirs}.items()
        },
    }


def reports_a_second(label: Callable[[list[str]], object], texts: list[str]) -> int:
    seconds = []
    for _ in range(5):
        start = time.process_time()
        label(texts)
        seconds.append(time.process_time() - start)
    return round(len(texts) / float(np.median(seconds)))


def whole_text(report: Report) -> str:
    return f"{report.findings}\n\n{report.impression}".strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("openi", type=Path, help="holds NLMCXR_reports.tgz and chexpert_labels.csv")
    parser.add_argument("--half", choices=["even", "odd"], default="even")
    parser.add_argument("--out", type=Path, help="default: eval/results/labeler_HALF.json")
    arguments = parser.parse_args()

    parity = ["even", "odd"].index(arguments.half)
    reports = [r for r in read_reports(arguments.openi) if r.number % 2 == parity and whole_text(r)]
    distinct = list(dict.fromkeys(map(whole_text, reports)))
    labeler = load_labeler("rules")
    result = {
        "half": arguments.half,
        "version": labeler.version,
        "mesh": against_mesh(labeler, reports),
        "peer": against_peer(labeler, reports, arguments.openi / "chexpert_labels.csv"),
        "distinct_reports_a_second": {
            # A call reads a repeated sentence once, and nothing is kept between calls.
            "one_a_call": reports_a_second(lambda texts: [labeler.label([text]) for text in texts], distinct),
            "all_in_one_call": reports_a_second(labeler.label, distinct),
        },
    }
    write_json(arguments.out or Path(f"eval/results/labeler_{arguments.half}.json"), result)
    print(pd.DataFrame(result["mesh"]["observations"]).T.to_string())
    print(f"Micro-F1 {result['mesh']['micro_f1']}. Reports a second: {result['distinct_reports_a_second']}")


if __name__ == "__main__":
    main()
