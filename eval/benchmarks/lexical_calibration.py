"""False alarms and coverage of BLEU, CIDEr and term F1, on samples drawn from real outputs.

    python -m eval.benchmarks.lexical_calibration DATA

DATA holds iu_predictions/, openi/ and vaers/. BLEU and CIDEr score two released systems. Term F1 scores two
simple ones on VAERS: the terms that a narrative spells out, and the three commonest terms.
"""

import argparse
from pathlib import Path

import pandas as pd

from genfair.config.audit import AuditSettings
from genfair.fairness import Measure
from genfair.files import write_json
from genfair.metrics.scorer import Scorer
from testbed.calibration.cases import Population
from testbed.calibration.real_scores import error_rates
from testbed.released_outputs import released_tables

POPULATIONS = {
    "20:20": Population((20, 20)),
    "20:200": Population((20, 200)),
    "60:60, up to 12 studies": Population((60, 60), studies=12),
    "200:1000": Population((200, 1000)),
}


def measure(metric: str, table: pd.DataFrame) -> Measure:
    scorer = Scorer([metric], AuditSettings())
    return scorer.measures(scorer.statistics(list(table.prediction), list(table.reference)))[metric]


def vaers_systems(folder: Path) -> list[pd.DataFrame]:
    reports, symptoms = (
        pd.read_csv(folder / f"2001VAERS{part}.csv.gz", encoding="latin-1", dtype=str, index_col="VAERS_ID")
        for part in ("DATA", "SYMPTOMS")
    )
    terms = symptoms.filter(regex=r"^SYMPTOM\d").stack().dropna().str.lower().droplevel(1)
    references, common = terms.groupby(level=0).agg("; ".join), list(terms.value_counts().index[:300])
    narratives = reports.SYMPTOM_TEXT.reindex(references.index).fillna("").str.lower()
    spelt_out = ["; ".join(term for term in common if term in text) for text in narratives]
    return [
        pd.DataFrame({"prediction": outputs, "reference": references})
        for outputs in (spelt_out, "; ".join(common[:3]))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("eval/results/lexical_calibration.json"))
    arguments = parser.parse_args()
    released = released_tables(arguments.data)
    systems = dict.fromkeys(("bleu1", "bleu4", "cider"), (released["moerad"], released["cvt2distilgpt2"]))
    results = {}
    for metric, tables in (systems | {"term_f1": vaers_systems(arguments.data / "vaers")}).items():
        first, second = (measure(metric, table) for table in tables)
        for name, population in POPULATIONS.items():
            rates = error_rates(first, second, population, arguments.draws, seed=0)
            results[f"{metric}, {name}"] = percents = {key: each["percent"] for key, each in rates.items()}
            print(f"{metric}, {name}: {percents}", flush=True)
    write_json(arguments.out, {"draws": arguments.draws, "percent": results})


if __name__ == "__main__":
    main()
