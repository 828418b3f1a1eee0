"""Which versions of the labeler a run's training rests on. An upgrade can fall between two of its stages."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from genfair.files import read_json
from genfair.metrics.chexpert import Labeler
from genfair.report.wording import join

# The first release did not store the version in a run. Its rules are not today's.
UNRECORDED = "unrecorded"


def labeler_versions(run: Path, labeler: Labeler) -> list[str]:
    """Those behind the work that `run` holds, and today's if there is training left to do."""
    try:
        unrecorded = [UNRECORDED if labeler.name == "rules" else labeler.version]
        before = list(map(str, read_json(run / "run.json").get("labeler_versions", unrecorded)))
    except (OSError, ValueError, TypeError, AttributeError):
        return [labeler.version]
    if (run / "stages/train.json").is_file():
        return before
    has_begun = (run / "stages/candidates.json").is_file() or any(run.glob("checkpoints/train/step-*"))
    return list(dict.fromkeys([*(before if has_begun else ()), labeler.version]))


def about_run(record: Mapping[str, Any]) -> Iterator[str]:
    if len(versions := record.get("labeler_versions", ())) > 1:
        yield (
            f"The labeler changed while this run was stopped (versions {join(versions)}), so its candidates' "
            "qualities and validation scores come from more than one. Its audit uses today's alone. To train "
            "under one version, choose another --out."
        )


def about_runs(records: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    versions = sorted({each for record in records for each in record.get("labeler_versions", [UNRECORDED])})
    if len(versions) > 1:
        yield (
            f"The runs were trained under different versions of the labeler ({join(versions)}), which ranks "
            "candidates and chooses checkpoints. All are scored by one version, but a difference between "
            "them may come from that change."
        )
