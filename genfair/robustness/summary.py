"""An experiment's outputs to its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genfair.config.specification import Specification
from genfair.config.stress import AUDIT_KEYS, StressSettings
from genfair.metrics.scorer import Scorer
from genfair.robustness.groups import by_group
from genfair.robustness.judging import Judged, judge
from genfair.robustness.pairs import Experiment
from genfair.robustness.reading import Reader
from genfair.robustness.result import PAIR_COLUMNS
from genfair.robustness.warnings import warnings_about
from genfair.runs.provenance import software
from genfair.runs.result import FORMAT


def summarise(
    experiment: Experiment,
    specification: Specification,
    settings: StressSettings,
    scorer: Scorer,
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The content of stress.json and of pairs.csv."""
    cohort, audit = experiment.cohort, scorer.tools.settings
    reader = Reader(experiment.outputs, cohort.table, scorer)
    tests = [test for pairing in experiment.pairings for test in judge(pairing, cohort, reader)]
    for test, attributes in zip(tests, by_group(tests, cohort, scorer.tools), strict=True):
        test.entry["attributes"] = attributes
    entries = [test.entry for test in tests]
    asked = np.any([pairing.scope for pairing in experiment.pairings], axis=0)
    priorities = [one.model_dump(mode="json", exclude_defaults=True) for one in specification.priorities]
    data = {
        "format": FORMAT,
        "rows": int(asked.sum()),
        "clusters": len(set(cohort.clusters[asked])),
        "tests": entries,
        "failed_gates": [
            {"test": entry["name"], "message": f"{entry['name']}: {entry['statement']}"}
            for entry in entries
            if entry["verdict"] in ("fail", settings.fail_on)
        ],
        "warnings": list(warnings_about(experiment, tests)),
        "specification": {"name": specification.name, "priorities": priorities},
        "settings": audit.model_dump(mode="json", include=AUDIT_KEYS)
        | {"cluster": cohort.cluster_column}
        | settings.model_dump(),
        "provenance": software()
        | {"labeler": scorer.tools.describe_labeler(), "metrics": scorer.describe()}
        | experiment.provenance,
    }
    return data, _pair_table(experiment, tests, settings.keep_texts)


def _pair_table(experiment: Experiment, tests: Sequence[Judged], keep_texts: bool) -> pd.DataFrame:
    ids, outputs = experiment.cohort.table.text("id"), experiment.outputs
    rows = [
        (test.entry["name"], ids[pair.case], pair.variant, *cells)
        for test in tests
        for pair, *cells in zip(
            test.pairs,
            test.paired.values,
            test.paired.named("gained"),
            test.paired.named("lost"),
            strict=True,
        )
    ]
    table, pairs = pd.DataFrame(rows, columns=PAIR_COLUMNS), [pair for test in tests for pair in test.pairs]
    for column in filter(outputs.find, ("source", "prediction") if keep_texts else ()):
        texts = outputs.text(column)
        table[f"{column}_before"] = [texts[pair.before] for pair in pairs]
        table[f"{column}_after"] = [texts[pair.after] for pair in pairs]
    return table
