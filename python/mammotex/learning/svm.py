"""Support vector machines on the core's solver, which fits a sequence of C values in one call."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mammotex.checks import check_choice, check_number
from mammotex.learning.base import ArrayClassifier
from mammotex.learning.decision_functions import (
    KERNELS,
    Kernel,
    KernelMachine,
    compute_class_scores,
    compute_squared_norms,
)
from mammotex.learning.gram import (
    FINAL_STEPS_PER_ROW,
    MAX_ROWS,
    TUNING_STEPS_PER_ROW,
    GramMatrix,
    build_class_signs,
)


class SVM(ArrayClassifier):
    """A support vector machine with a linear, rbf, poly or sigmoid kernel.

    Parameters
    ----------
    kernel, C, gamma, degree, coef0
        As in scikit-learn's `SVC`.
    multiclass
        "ovr" (one-vs-rest) or "ovo" (one-vs-one).

    Attributes
    ----------
    converged_
        Whether the solver reached the optimum.

    Examples
    --------
    >>> import mammotex
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["A", "A", "B", "B"]
    >>> mammotex.SVM("rbf", C=10).fit(X, y).predict([[0.1, 0.1], [0.9, 0.1]]).tolist()
    ['A', 'B']
    """

    max_rows = MAX_ROWS

    def __init__(
        self,
        kernel: str = "rbf",
        C: float = 1.0,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        multiclass: str = "ovr",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.multiclass = multiclass

    def check(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_number("C", self.C, 1e-30, 1e30)
        check_number("gamma", self.gamma, 1e-30, 1e30, choices=["scale"])
        check_number("degree", self.degree, 1, 12, integer=True)
        check_number("coef0", self.coef0, -1e30, 1e30)
        check_choice("multiclass", self.multiclass, ["ovr", "ovo"])

    def canonicalize_parameters(self, scale_gamma: float) -> tuple[Kernel, float]:
        """Return the kernel and C in a form that is equal for all equivalent parameters.

        `scale_gamma` is the value of `gamma="scale"` for the training set.
        """
        gamma = scale_gamma if isinstance(self.gamma, str) else self.gamma
        if self.kernel == "linear":
            return Kernel("linear"), self.C
        if self.kernel == "rbf":
            return Kernel("rbf", gamma), self.C
        if self.kernel == "sigmoid":
            return Kernel("sigmoid", gamma, 1, self.coef0), self.C
        if self.coef0:
            return Kernel("poly", gamma, self.degree, self.coef0), self.C
        # If coef0 is 0, gamma only scales the kernel, which is equivalent to scaling C.
        c = float(f"{self.C * gamma**self.degree:.10g}") / scale_gamma**self.degree
        return Kernel("poly", scale_gamma, self.degree), c

    def _fit_decision(self, X: np.ndarray, y: np.ndarray) -> KernelMachine:
        kernel, c = self.canonicalize_parameters(_compute_scale_gamma(X))
        class_signs = build_class_signs(y.max() + 1, self.multiclass)
        gram = GramMatrix(X)
        gram.set_kernel(kernel)
        coefficients, intercepts, converged = gram.solve_path(
            y, class_signs, [c], FINAL_STEPS_PER_ROW
        )
        self.converged_ = bool(converged[0])
        if not self.converged_:
            message = f"The SVM did not converge with C={self.C}. Standardise X, or lower C."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        is_support = coefficients[0].any(axis=1)
        kernel_array = np.array([KERNELS.index(kernel.name), *kernel[1:]], float)
        return KernelMachine(
            kernel_array, X[is_support], coefficients[0][is_support], intercepts[0], class_signs
        )

    @staticmethod
    def make_grid_scorer(estimators: Sequence[SVM]) -> GridScorer:
        """Return a callable that fits all `estimators` together. Tuning uses it if it exists."""
        return GridScorer(estimators)


class _KernelGroup(NamedTuple):
    """Estimators that differ only in C, and therefore use one kernel matrix and one solver path.

    `c_values` are distinct and increasing. Estimator `indices[i]` has `c_values[c_indices[i]]`.
    """

    kernel: Kernel
    multiclass: str
    indices: np.ndarray
    c_values: np.ndarray
    c_indices: np.ndarray


class GridScorer:
    """Fits many SVMs to one training set. Equivalent ones are fitted once."""

    def __init__(self, estimators: Sequence[SVM]) -> None:
        self._estimators = estimators
        self._groups_by_gamma: dict[float, list[_KernelGroup]] = {}

    def __call__(
        self, X: np.ndarray, y: np.ndarray, X_test: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the indices of estimators that converge, with their scores for `X_test`."""
        gram = GramMatrix(X)
        dot_products = X_test @ X.T
        squared_norms = compute_squared_norms(X_test), compute_squared_norms(X)
        for group in self._group_by_kernel(_compute_scale_gamma(X)):
            class_signs = build_class_signs(y.max() + 1, group.multiclass)
            gram.set_kernel(group.kernel)
            path = gram.solve_path(y, class_signs, group.c_values.tolist(), TUNING_STEPS_PER_ROW)
            values = group.kernel.compute_matrix(dot_products, *squared_norms) @ path.coefficients
            scores = compute_class_scores(values + path.intercepts[:, None], class_signs)
            converged = path.converged[group.c_indices]
            yield group.indices[converged], scores[group.c_indices[converged]]

    def _group_by_kernel(self, scale_gamma: float) -> list[_KernelGroup]:
        if scale_gamma not in self._groups_by_gamma:
            c_by_kernel: dict[tuple[Kernel, str], dict[int, float]] = defaultdict(dict)
            for index, estimator in enumerate(self._estimators):
                kernel, c = estimator.canonicalize_parameters(scale_gamma)
                c_by_kernel[kernel, estimator.multiclass][index] = c
            groups = []
            for key, c_by_index in c_by_kernel.items():
                c_values, c_indices = np.unique([*c_by_index.values()], return_inverse=True)
                groups.append(_KernelGroup(*key, np.array([*c_by_index]), c_values, c_indices))
            self._groups_by_gamma[scale_gamma] = groups
        return self._groups_by_gamma[scale_gamma]


def _compute_scale_gamma(X: np.ndarray) -> float:
    """Return `gamma="scale"`, rounded so that standardised folds of equal width give one value."""
    return 1 / (float(f"{X.shape[1] * X.var():.9g}") or 1)
