"""Calls spatstat's Kinhom, once for each code of each plane."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

# spatstat drops pairs at exactly its last radius, so the script requests one extra radius.
R_SCRIPT = """
suppressMessages(library(spatstat.explore))
arguments <- commandArgs(TRUE)
r_max <- as.integer(arguments[1])
unit_intensity <- arguments[2] == "True"
read_matrix <- function(file) unname(as.matrix(read.table(file)))
mask <- read_matrix("mask") == 1
window <- owin(c(0.5, ncol(mask) + 0.5), c(0.5, nrow(mask) + 0.5), mask = mask)
seconds <- 0
for (p in seq_len(as.integer(arguments[3])) - 1) {
  plane <- read_matrix(paste0("plane", p))
  for (code in sort(unique(plane[mask]))) {
    indices <- which(mask & plane == code, arr.ind = TRUE)
    if (nrow(indices) < 2) next
    points <- ppp(indices[, 2], indices[, 1], window = window, check = FALSE)
    lambda <- if (unit_intensity) rep(1, nrow(indices)) else NULL
    start <- Sys.time()
    k <- Kinhom(points, lambda = lambda, r = 0:(r_max + 1), correction = "border")
    seconds <- seconds + as.numeric(Sys.time() - start, units = "secs")
    cat(p, code, sprintf("%.9g", k$border[2:(r_max + 1)]), "\\n")
  }
}
cat(seconds, "\\n")
"""


def run_kinhom(
    planes: Sequence[np.ndarray], mask: np.ndarray, r_max: int, unit_intensity: bool = False
) -> tuple[dict[tuple[int, int], list[float]], float]:
    """Return K for each (plane, code), and the seconds spent inside Kinhom.

    With `unit_intensity`, λ is 1 at every point. Otherwise spatstat estimates it.
    """
    rows, columns = np.nonzero(mask)
    bounding_box = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "k.R").write_text(R_SCRIPT)
        np.savetxt(directory / "mask", mask[bounding_box], "%d")
        for index, plane in enumerate(planes):
            np.savetxt(directory / f"plane{index}", plane[bounding_box], "%d")
        command = ["Rscript", "k.R", str(r_max), str(unit_intensity), str(len(planes))]
        output = subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
    *lines, seconds = output.stdout.replace("NA", "nan").splitlines()
    parsed = (line.split() for line in lines)
    return {(int(p), int(c)): [float(v) for v in k] for p, c, *k in parsed}, float(seconds)
