"""The data sets that `genfair prepare` knows. A new one is a file here and a line in DATASETS."""

from genfair.data.datasets import chexpert_plus, mimic_cxr, openi, pubmed, pubmedqa, r2gen, table
from genfair.data.datasets.base import Dataset

DATASETS: dict[str, Dataset] = {
    "openi": openi.DATASET,
    "mimic-cxr": mimic_cxr.DATASET,
    "chexpert-plus": chexpert_plus.DATASET,
    "r2gen": r2gen.DATASET,
    "pubmed": pubmed.DATASET,
    "pubmedqa": pubmedqa.DATASET,
    "table": table.DATASET,
}
