from collections.abc import Sequence
from typing import Final

import numpy as np

__all__ = [
    "COOCCURRENCE_FEATURES",
    "MAX_CODES",
    "MAX_LEVELS",
    "MAX_OFFSET",
    "MAX_RADIUS",
    "RUN_LENGTH_FEATURES",
    "backends",
    "compute_cooccurrence_features",
    "compute_difference_statistics",
    "compute_histogram",
    "compute_k_inhom",
    "compute_local_histograms",
    "compute_run_length_features",
    "compute_skimage_patterns",
    "count_uniform_bins",
    "encode_image",
    "svm_path",
]

type _Runtime = tuple[int, str | None]
type _Ring = tuple[Sequence[Sequence[float]], bool, str]
type _Lattice = tuple[int, int, int]
type _Encoding = tuple[
    Sequence[tuple[float, float, bool]], Sequence[Sequence[tuple[int | None, int | None]]], bool
]
type _Operator = tuple[_Ring, _Encoding, str | np.ndarray]

COOCCURRENCE_FEATURES: Final[list[str]]
RUN_LENGTH_FEATURES: Final[list[str]]
MAX_LEVELS: Final[int]
MAX_CODES: Final[int]
MAX_RADIUS: Final[int]
MAX_OFFSET: Final[float]

def backends() -> list[str]: ...
def count_uniform_bins(points: int, riu4: bool) -> int: ...
def encode_image(
    image: np.ndarray, operator: _Operator, out: np.ndarray, runtime: _Runtime
) -> None: ...
def compute_histogram(
    image: np.ndarray,
    mask: np.ndarray | None,
    operator: _Operator,
    out: np.ndarray,
    runtime: _Runtime,
) -> None: ...
def compute_difference_statistics(
    image: np.ndarray,
    mask: np.ndarray | None,
    ring: _Ring,
    quantiles: Sequence[float] | None,
    runtime: _Runtime,
) -> list[float]: ...
def compute_skimage_patterns(
    image: np.ndarray,
    offsets: Sequence[Sequence[float]],
    mapping: str | None,
    out: np.ndarray,
    runtime: _Runtime,
) -> None: ...
def compute_k_inhom(
    planes: np.ndarray,
    mask: np.ndarray,
    intensity: np.ndarray | None,
    size: tuple[int, int],
    out: np.ndarray,
    runtime: _Runtime,
) -> None: ...
def compute_local_histograms(
    codes: np.ndarray,
    mask: np.ndarray | None,
    bins: int,
    lattice: _Lattice,
    out: np.ndarray,
    runtime: _Runtime,
) -> None: ...
def compute_cooccurrence_features(
    image: np.ndarray, size: tuple[int, int], lattice: _Lattice, out: np.ndarray, runtime: _Runtime
) -> None: ...
def compute_run_length_features(
    image: np.ndarray, levels: int, lattice: _Lattice, out: np.ndarray, runtime: _Runtime
) -> None: ...
def svm_path(
    kernel: np.ndarray, signs: np.ndarray, cs: Sequence[float], max_steps: int, runtime: _Runtime
) -> tuple[np.ndarray, np.ndarray, list[bool]]: ...
