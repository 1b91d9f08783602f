"""The kernel (Gram) matrix of a training set, and the interface to the core's SVM solver."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mammotex import _core, runtime
from mammotex.errors import DataError
from mammotex.learning.decision_functions import Kernel, compute_squared_norms

MAX_ROWS = 10_000  # 800 MB
# Limits on solver steps per row. In tuning, a C that exceeds it is dropped, with every larger C.
TUNING_STEPS_PER_ROW, FINAL_STEPS_PER_ROW = 30, 1000
MIN_ROWS_FOR_STEP_LIMIT = 100
# The solver reads a large matrix without a copy if its row length is a multiple of this.
SIMD_LANES = 8
# The matrix is computed in chunks of this many elements (8 MB), to avoid full-size temporaries.
CHUNK_SIZE = 2**20


def build_class_signs(n_classes: int, multiclass: str) -> np.ndarray:
    """Return a (binary SVMs, classes) matrix: a class's sign in that SVM, or 0 if it is unused."""
    identity = np.eye(n_classes)
    if multiclass == "ovr" and n_classes > 2:
        return 2 * identity - 1
    return np.array([identity[b] - identity[a] for a, b in combinations(range(n_classes), 2)])


class RegularisationPath(NamedTuple):
    """For each C: coefficients (rows, binary SVMs), intercepts, and whether all SVMs converged."""

    coefficients: np.ndarray
    intercepts: np.ndarray
    converged: np.ndarray


class GramMatrix:
    """A kernel matrix for the rows of `X`. Each call of `set_kernel` overwrites the same buffer."""

    def __init__(self, X: np.ndarray) -> None:
        if len(X) > MAX_ROWS:
            raise DataError(
                f"An SVM accepts at most {MAX_ROWS} training images, not {len(X)}, because its "
                "memory use is quadratic in their number. Use the classifier 'ordinal' without RFE."
            )
        self._X, self._squared_norms = X, compute_squared_norms(X)
        self._padded = np.zeros((len(X) + -len(X) % SIMD_LANES,) * 2)
        self._matrix = self._padded[: len(X), : len(X)]
        # Dot products that fit in one chunk are cached for the next kernel.
        self._dot_products = X @ X.T if len(X) ** 2 <= CHUNK_SIZE else None

    def _iter_row_chunks(self) -> Iterator[slice]:
        row_count = CHUNK_SIZE // len(self._X)
        return (slice(start, start + row_count) for start in range(0, len(self._X), row_count))

    def set_kernel(self, kernel: Kernel) -> None:
        cached, norms = self._dot_products, self._squared_norms
        for rows in self._iter_row_chunks():
            dot_products = self._X[rows] @ self._X.T if cached is None else cached
            self._matrix[rows] = kernel.compute_matrix(dot_products, norms[rows], norms)

    def remove_features(self, columns: np.ndarray) -> None:
        """Subtract the contribution of `columns`, shaped (rows, features), from a linear kernel."""
        for rows in self._iter_row_chunks():
            self._matrix[rows] -= columns[rows] @ columns.T

    def solve_path(
        self, y: np.ndarray, class_signs: np.ndarray, c_values: Sequence[float], steps_per_row: int
    ) -> RegularisationPath:
        """Fit each binary SVM of `class_signs` for each of the increasing `c_values`."""
        max_steps = steps_per_row * max(len(y), MIN_ROWS_FOR_STEP_LIMIT)
        row_signs = np.zeros((len(class_signs), len(self._padded)))
        row_signs[:, : len(y)] = class_signs[:, y]
        paths = [
            _core.svm_path(self._padded, signs, c_values, max_steps, runtime.get_kernel_settings())
            for signs in row_signs
        ]
        coefficients, intercepts, converged = (
            np.stack(arrays, axis=-1) for arrays in zip(*paths, strict=True)
        )
        all_converged = np.asarray(converged.all(axis=-1))
        return RegularisationPath(coefficients[:, : len(y)], intercepts, all_converged)
