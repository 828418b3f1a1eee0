"""The picture of docs/findings.md: what each method did for the worst served group, and to the gap.

python -m eval.studies.picture runs --out docs/images/methods.png

It reads each study's study.json, so run the studies first.
"""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from genfair.auditing.views.cells import GAIN_TONES, direction
from genfair.files import read_json
from genfair.report.figures import canvas
from genfair.studies.views.view import StudyView, figures

RECOMMENDED = {"recommended": "Recommended: averaging and consensus"}
ROWS = {
    ("vaers", "VAERS, by age, in term F1"): RECOMMENDED
    | {
        "ce-consensus": "Consensus alone",
        "average-alone": "Averaging alone",
        "selective": "Selective, the paper's method",
        "by-group-reweight": "Reweighting, with group labels",
        "by-group-oversample": "Oversampling, with group labels",
        "by-group-group_dro": "GroupDRO, with group labels",
        "more-old": "Four times the reports of 65+",
    },
    ("neiss", "NEISS, by race, in ROUGE-1"): RECOMMENDED,
    ("openi-small", "Open-I, by age, in ROUGE-L"): RECOMMENDED,
}
# For each panel, its title and the sign of a change for the better.
PANELS = {"worst_group": ("The worst served group's score", 1), "mfd": ("The gap (MFD)", -1)}


def draw(results: Path) -> Figure:
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    panels = dict(zip(PANELS, figure.subplots(1, 2, sharey=True), strict=True))
    labels: list[str] = []
    for (folder, task), arms in ROWS.items():
        view = StudyView(read_json(results / folder / "study.json"))
        labels.append(task)
        for arm, label in arms.items():
            result = figures(view.compared[arm], view.attribute, view.metric)
            for key, axes in panels.items():
                tone = GAIN_TONES[PANELS[key][1] * direction(result[key])]
                axes.hlines(len(labels), *result[key]["ci"], color=canvas.colour(tone))
                axes.plot(result[key]["change"], len(labels), **canvas.marker(tone))
            labels.append(label)
    for key, axes in panels.items():
        title, sign = PANELS[key]
        axes.axvline(0, color=canvas.MUTED, linewidth=0.8)
        axes.grid(axis="x")
        axes.set(
            title=title, xlabel=f"Change and 95% interval\n({'right' if sign > 0 else 'left'} is better)"
        )
    first = next(iter(panels.values()))
    first.set_yticks(range(len(labels)), labels)
    first.set_ylim(len(labels) - 0.4, -0.6)
    for label in first.get_yticklabels():
        label.set_fontweight("bold" if any(label.get_text() == task for _, task in ROWS) else "normal")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    with matplotlib.rc_context(canvas.STYLE):
        draw(args.results).savefig(args.out, dpi=150)


if __name__ == "__main__":
    main()
