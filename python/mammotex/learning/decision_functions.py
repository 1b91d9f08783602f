"""Fitted classifiers as plain arrays.

They depend only on NumPy, so saved models load quickly and survive changes in scikit-learn.
"""

from typing import NamedTuple, Protocol

import numpy as np

KERNELS = ("linear", "rbf", "poly", "sigmoid")


class Decision(Protocol):
    """The protocol of a fitted decision function, which a classifier's `export()` returns.

    See Also
    --------
    Linear : The decision function for a plugin classifier to export.
    """

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return scores of shape (rows, classes). The most probable class has the highest."""


class Linear(NamedTuple):
    """A linear decision function, `X @ weights + intercepts`, for a classifier's `export()`.

    Parameters
    ----------
    weights
        An array of shape (features, classes).
    intercepts
        An array of shape (classes,).

    Examples
    --------
    >>> import mammotex
    >>> import numpy as np
    >>> decision = mammotex.Linear(np.array([[-1.0, 1.0]]), np.array([0.5, 0.0]))
    >>> decision.scores(np.array([[2.0]])).tolist()
    [[-1.5, 2.0]]
    """

    weights: np.ndarray
    intercepts: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scores of `X`, of shape (rows, classes)."""
        return X @ self.weights + self.intercepts


class CumulativeLogit(NamedTuple):
    """Ordered classes, separated by increasing `cuts` on `X @ weights`.

    Scores are log probabilities.
    """

    weights: np.ndarray
    cuts: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        edges = np.concatenate([[-np.inf], self.cuts, [np.inf]])
        logits = edges - (X @ self.weights)[:, None]
        # σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a−b)), which is numerically stable in the tails.
        width_terms = np.log1p(-np.exp(-np.diff(edges)))
        return width_terms - np.logaddexp(0, -logits[:, 1:]) - np.logaddexp(0, logits[:, :-1])


class Kernel(NamedTuple):
    """A kernel with the parameters of scikit-learn's `SVC`."""

    name: str
    gamma: float = 1
    degree: int = 1
    coef0: float = 0

    def compute_matrix(
        self, dot_products: np.ndarray, row_squares: np.ndarray, column_squares: np.ndarray
    ) -> np.ndarray:
        """Return the kernel matrix of two sets of vectors, from dot products and squared norms."""
        if self.name == "linear":
            return dot_products
        if self.name == "rbf":
            exponents = self.gamma * (2 * dot_products - row_squares[:, None] - column_squares)
            # The lower bound avoids subnormal values, which are slow.
            return np.exp(exponents.clip(-80, 0, out=exponents))
        base = self.gamma * dot_products + self.coef0
        if self.name == "sigmoid":
            return np.tanh(base)
        power = base
        for _ in range(self.degree - 1):
            power = power * base
        return power


class KernelMachine(NamedTuple):
    """Binary SVMs with common support `vectors`. `sides` is the result of `build_class_signs`."""

    kernel: np.ndarray  # the index in KERNELS, gamma, degree and coef0
    vectors: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    class_signs: np.ndarray

    def scores(self, X: np.ndarray) -> np.ndarray:
        index, gamma, degree, coef0 = self.kernel
        kernel = Kernel(KERNELS[int(index)], gamma, int(degree), coef0)
        matrix = kernel.compute_matrix(
            X @ self.vectors.T, compute_squared_norms(X), compute_squared_norms(self.vectors)
        )
        return compute_class_scores(matrix @ self.coefficients + self.intercepts, self.class_signs)


def compute_squared_norms(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X)


def compute_class_scores(decision_values: np.ndarray, class_signs: np.ndarray) -> np.ndarray:
    """Convert the binary SVMs' `decision_values`, on the last axis, to a score for each class."""
    if len(class_signs) == 1:
        return decision_values @ class_signs
    if class_signs.all():  # one-vs-rest
        return decision_values
    return np.tanh(decision_values) @ class_signs


def get_feature_weights(decision: Decision) -> np.ndarray | None:
    """Return the weight of each standardised feature, or None if `decision` defines none.

    Only a `CumulativeLogit` has signed weights, which are positive toward the denser classes.
    """
    if isinstance(decision, CumulativeLogit):
        return decision.weights
    if isinstance(decision, Linear):
        return decision.weights.std(axis=1)
    if isinstance(decision, KernelMachine) and KERNELS[int(decision.kernel[0])] == "linear":
        return np.linalg.norm(decision.vectors.T @ decision.coefficients, axis=1)
    return getattr(decision, "importances", None)
