"""The public data sets that `genfair prepare` knows. A new one is a file here and a line in DATASETS."""

from genfair.data.datasets import openi
from genfair.data.datasets.base import Dataset

DATASETS: dict[str, Dataset] = {
    "openi": openi.DATASET,
}
