"""The real datasets as rows, split into training patients and held-out patients."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import mammotex
from benchmarks.pages import get_data_path
from tools.held_out import read_manifest_rows

DATASET_TITLES = {"rsna": "RSNA", "cbis": "CBIS-DDSM", "inbreast": "INbreast", "mias": "MIAS"}
# The networks were trained on part of each of these datasets, and on none of the others.
TRAINING_MANIFESTS = {
    "rsna": "rsna/manifest.csv",
    "cbis": "cbis/manifest.csv",
    "second": "rsna/unlabelled.csv",
}
_RANKS = {name: rank for scale in ("ABCD", "1234") for rank, name in enumerate(scale)}
_MIAS_RANKS = {"F": 0, "G": 1, "D": 2}


def get_dataset_input(name: str, held_out: bool = True) -> Any:
    """Return one split of a dataset in `TRAINING_MANIFESTS`, or all of any other dataset."""
    if name not in TRAINING_MANIFESTS:
        return get_data_path(name)
    return pd.DataFrame(read_manifest_rows(get_data_path(TRAINING_MANIFESTS[name]), held_out))


@cache
def predict_held_out(name: str) -> pd.DataFrame:
    """Return the built-in model's rows for a dataset's held-out images, with their label ranks."""
    return add_label_ranks(name, mammotex.predict(get_dataset_input(name), progress=False).images)


def add_label_ranks(name: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Return `rows` with the column `rank`: the label's index from fatty to dense, or NaN."""
    frame = pd.DataFrame(rows)
    labels = frame["label"] if "label" in frame else pd.Series("", frame.index)
    return frame.assign(rank=labels.map(_MIAS_RANKS if name == "mias" else _RANKS))


def compute_spearman(first: Any, second: Any) -> float:
    pairs = pd.DataFrame({"first": np.asarray(first, float), "second": np.asarray(second, float)})
    return float(np.nan_to_num(pairs.corr("spearman").iloc[0, 1]))
