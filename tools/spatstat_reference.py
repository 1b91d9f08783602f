"""Computes K with spatstat on generated patterns, for `tests/texture/test_spatial.py`.

Needs R and spatstat.explore. Run from the repository's root: python -m tools.spatstat_reference
"""

import json
from pathlib import Path

import numpy as np

from benchmarks.spatstat import run_kinhom


def main() -> None:
    rng = np.random.default_rng(7)
    y, x = np.indices((44, 60))
    oval = np.hypot((y - 22) / 21, (x - 25) / 33) < 1
    cases = {
        "even": (np.ones(x.shape, bool), np.full(x.shape, 0.2)),
        "gradient": (oval, x / 120),
        "clusters": (oval, 0.02 + 0.7 * (np.sin(x / 3) * np.sin(y / 4) > 0.6)),
        "sparse": (oval & (np.hypot(y - 20, x - 30) > 3), np.full(x.shape, 0.02)),
    }
    records = []
    for name, (mask, probability) in cases.items():
        plane = (rng.random(mask.shape) < probability).astype(np.uint8)
        k = run_kinhom([plane], mask, r_max=8)[0][0, 1]
        rows = np.where(mask, np.where(plane, "x", "."), " ")
        records.append({"name": name, "rows": ["".join(row) for row in rows], "k": k})
    Path("tests/texture/spatstat.json").write_text(json.dumps(records, indent=1) + "\n")


if __name__ == "__main__":
    main()
