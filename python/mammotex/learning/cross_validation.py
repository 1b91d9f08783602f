"""The outer loop of nested cross-validation."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mammotex.learning.decision_functions import get_feature_weights
from mammotex.learning.tuning import FeatureTable, LearningPlan


class FoldSummary(NamedTuple):
    """The retained fields of one fold's `FittedLearner`. `weights` correspond to `columns`."""

    chosen: dict[str, Any]
    columns: np.ndarray
    weights: np.ndarray | None
    profile: dict[str, dict[Any, float]]
    converged: bool


@dataclass
class CrossValidationResult:
    """Out-of-fold results, with repeats on the first axis. `outside` marks the outlier rows."""

    probabilities: np.ndarray
    is_outlier: np.ndarray
    fits: list[FoldSummary]

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(axis=2)


def get_training_rows(is_test: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the indices of the rows whose group has no test row."""
    return np.flatnonzero(~np.isin(groups, groups[is_test]))


def cross_validate(
    plans_and_tables: Sequence[tuple[LearningPlan, FeatureTable]],
    folds: np.ndarray,
    seed: int,
    threads: int,
    on_fit_done: Callable[[], None] = lambda: None,
    exclude_test_groups: bool = False,
) -> list[CrossValidationResult]:
    """Cross-validate every plan on the same `folds`, the (repeats, rows) array of fold indices.

    With `exclude_test_groups`, a group that has a row in the test fold has no training row.
    Plans whose tables hold the same `X` object reuse each other's fitted selectors.
    """
    first_table = plans_and_tables[0][1]
    n_classes, groups = first_table.y.max() + 1, first_table.groups
    results = [
        CrossValidationResult(np.empty((*folds.shape, n_classes)), np.empty(folds.shape, bool), [])
        for _ in plans_and_tables
    ]

    def run_fold(repeat: int, fold: int) -> list[FoldSummary]:
        is_test = folds[repeat] == fold
        train_rows = (
            get_training_rows(is_test, groups) if exclude_test_groups else np.flatnonzero(~is_test)
        )
        selector_caches: dict[int, dict] = defaultdict(dict)
        summaries = []
        for (plan, table), result in zip(plans_and_tables, results, strict=True):
            fitted = plan.fit(table, train_rows, seed + repeat, selector_caches[id(table.X)])
            result.probabilities[repeat, is_test] = fitted.predict_proba(table.X[is_test])
            result.is_outlier[repeat, is_test] = fitted.is_outlier(table.X[is_test])
            weights = get_feature_weights(fitted.decision)
            summaries.append(
                FoldSummary(
                    fitted.chosen, fitted.columns, weights, fitted.profile, fitted.converged
                )
            )
            on_fit_done()
        return summaries

    tasks = [(repeat, fold) for repeat, row in enumerate(folds) for fold in np.unique(row)]
    executor = ThreadPoolExecutor(threads)
    # Threads are sufficient, because the solver and BLAS release the GIL.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        try:
            for future in [executor.submit(copy_context().run, run_fold, *task) for task in tasks]:
                for result, summary in zip(results, future.result(), strict=True):
                    result.fits.append(summary)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
    return results
