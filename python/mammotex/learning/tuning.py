"""Fitting of a selector and a classifier, with a grid search on inner folds."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mammotex.errors import DataError, MammotexError, PluginError, RecipeError, describe_error
from mammotex.learning.calibration import Calibration
from mammotex.learning.decision_functions import CumulativeLogit, Decision
from mammotex.learning.estimators import fit_decision, fit_selector
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.folds import Split, assign_stratified_group_folds, make_splits
from mammotex.learning.outlier_detection import DEFAULT_RANGE_MARGIN, OutlierDetector
from mammotex.learning.scaling import Scaler
from mammotex.learning.tuning_metrics import METRICS

type Parameters = dict[str, Any]


class FeatureTable(NamedTuple):
    """A feature matrix, each row's class index and group, and each column's descriptor."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    sources: np.ndarray


class _FittedSteps(NamedTuple):
    columns: np.ndarray
    scaler: Scaler
    decision: Decision
    converged: bool


@dataclass(frozen=True)
class SearchSpace:
    """The factory of a selector or classifier, its fixed parameters, and its parameter grid."""

    name: str
    factory: Callable[[Parameters], Any]
    fixed: Parameters
    grid: dict[str, list]

    @cached_property
    def candidates(self) -> list[Parameters]:
        return [dict(zip(self.grid, row, strict=True)) for row in product(*self.grid.values())]

    @property
    def size(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def first_candidate(self) -> Parameters:
        return {key: values[0] for key, values in self.grid.items()}

    @cached_property
    def prototype(self) -> Any:
        """An estimator with the first candidate's parameters, for inspecting its attributes."""
        return self.create_estimator(self.first_candidate, seed=0)

    def create_estimator(self, candidate: Parameters, seed: int) -> Any:
        estimator = self.factory(self.fixed | candidate)
        if getattr(estimator, "random_state", 0) is None:
            estimator.random_state = seed
        return estimator

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert the estimator's exceptions to a `PluginError` that names it."""
        try:
            yield
        except MammotexError:
            raise
        except Exception as error:
            cause = f"The {self.name} failed ({describe_error(error)})."
            raise PluginError(f"{cause} Check its parameters in the recipe.") from error


@dataclass(frozen=True)
class LearningPlan:
    """The search spaces and tuning options of a recipe.

    `metric` is a key of `METRICS`. Among candidates with equal scores, the first is selected.
    """

    selector: SearchSpace | None
    classifier: SearchSpace
    folds: int = 5
    metric: str = "brier"
    range_margin: float = DEFAULT_RANGE_MARGIN

    @property
    def max_rows(self) -> int | None:
        """The maximum number of training rows for both estimators, or None if it is unlimited."""
        spaces = filter(None, (self.selector, self.classifier))
        limits = [getattr(space.prototype, "max_rows", None) for space in spaces]
        return min(filter(None, limits), default=None)

    @property
    def needs_order(self) -> bool:
        return getattr(self.classifier.prototype, "needs_order", False)

    def fit(
        self, table: FeatureTable, rows: np.ndarray, seed: int, cache: dict | None = None
    ) -> FittedLearner:
        """Tune and fit on `rows` only.

        `cache` stores fitted selectors. Plans that fit the same feature matrix can reuse one.
        """
        cache = {} if cache is None else cache
        folds = assign_stratified_group_folds(table.y[rows], table.groups[rows], self.folds, seed)
        relative_splits = make_splits(folds)
        splits = [(rows[train], rows[test]) for train, test in relative_splits]
        splits = [
            (train, test) for train, test in splits if len(set(table.y[train])) > table.y.max()
        ]
        if not splits:
            raise DataError(
                f"Each of the {len(relative_splits)} inner training folds lacks a class. "
                "Add patients of the rarest class."
            )
        selector_parameters, classifier_parameters, profile = self._search_grid(
            table, splits, seed, cache
        )

        def fit_steps(train_rows: np.ndarray) -> _FittedSteps:
            columns = self._select_columns(selector_parameters, table, train_rows, seed, cache)
            X = table.X[np.ix_(train_rows, columns)]
            scaler = Scaler.fit(X)
            with self.classifier.translate_errors():
                classifier = self.classifier.create_estimator(classifier_parameters, seed)
                decision = fit_decision(classifier, scaler.apply(X), table.y[train_rows])
            return _FittedSteps(columns, scaler, decision, getattr(classifier, "converged_", True))

        scores = []
        for train_rows, test_rows in splits:
            columns, scaler, decision, _ = fit_steps(train_rows)
            with self.classifier.translate_errors():
                scores.append(decision.scores(scaler.apply(table.X[np.ix_(test_rows, columns)])))
                _check_scores(scores[-1], (len(test_rows), int(table.y.max()) + 1))
        scored_rows = np.concatenate([test_rows for _, test_rows in splits])
        columns, scaler, decision, converged = fit_steps(rows)
        # An ordinal model's scores are already log probabilities, so mixing would only add noise.
        use_mixing = not isinstance(decision, CumulativeLogit)
        z_scores = scaler.compute_z_scores(table.X[np.ix_(rows, columns)])
        return FittedLearner(
            columns,
            scaler,
            decision,
            Calibration.fit(np.vstack(scores), table.y[scored_rows], use_mixing),
            OutlierDetector.fit(z_scores, relative_splits, self.range_margin),
            {f"selector.{key}": value for key, value in selector_parameters.items()}
            | {f"classifier.{key}": value for key, value in classifier_parameters.items()},
            profile,
            converged=converged,
        )

    @property
    def _selector_candidates(self) -> list[Parameters]:
        return self.selector.candidates if self.selector else [{}]

    def _search_grid(
        self, table: FeatureTable, splits: list[Split], seed: int, cache: dict
    ) -> tuple[Parameters, Parameters, dict[str, dict[Any, float]]]:
        """Return the best selector and classifier parameters, and `FittedLearner.profile`."""
        scores = np.zeros((len(self._selector_candidates), self.classifier.size))
        if scores.size > 1:
            sums = reduce(np.add, (self._evaluate_split(table, s, seed, cache) for s in splits))
            scores = METRICS[self.metric].compute_score(sums, sum(len(test) for _, test in splits))
            scores = np.nan_to_num(scores, nan=-np.inf)
        if not np.isfinite(scores).any():
            raise RecipeError(
                f"The {self.classifier.name} did not converge for any of its "
                f"{self.classifier.size} parameter combinations. Search smaller values of C."
            )
        row, column = np.unravel_index(np.argmax(scores.round(10)), scores.shape)
        profile = _build_profile(self._selector_candidates, scores.max(axis=1))
        return self._selector_candidates[row], self.classifier.candidates[column], profile

    def _select_columns(
        self, parameters: Parameters, table: FeatureTable, rows: np.ndarray, seed: int, cache: dict
    ) -> np.ndarray:
        if self.selector is None:
            return np.arange(table.X.shape[1])
        with self.selector.translate_errors():
            selector = self.selector.create_estimator(parameters, seed)
            size_names = getattr(selector, "sizes", ())
            items = (self.selector.fixed | parameters).items()
            ranking_parameters = sorted(item for item in items if item[0] not in size_names)
            key = self.selector.name, repr(ranking_parameters), rows.tobytes()
            if key not in cache:
                fit_selector(selector, table.X[rows], table.y[rows], table.sources)
                cache[key] = selector
            resized = copy.copy(cache[key])
            for name in size_names:
                setattr(resized, name, getattr(selector, name))
            support = np.asarray(resized.get_support())
            if support.shape != table.X.shape[1:]:
                raise ValueError(
                    f"get_support() has shape {support.shape}; expected a mask of shape "
                    f"{table.X.shape[1:]}"
                )
            if not support.any():
                raise ValueError("get_support() selects no feature; expected at least one")
        return np.flatnonzero(support)

    @cached_property
    def _grid_scorer(self) -> Callable | None:
        """The classifier's scorer of all its candidates at once. A subclass does not inherit it."""
        example = self.classifier.prototype
        if "make_grid_scorer" not in vars(type(example)):
            return None
        estimators = [self.classifier.create_estimator(c, 0) for c in self.classifier.candidates]
        return example.make_grid_scorer(estimators)

    def _evaluate_split(
        self, table: FeatureTable, split: Split, seed: int, cache: dict
    ) -> np.ndarray:
        """Return the metric's sums on one inner fold, by selector and classifier candidate.

        Selector candidates that select the same columns are evaluated once.
        """
        selections = [
            self._select_columns(candidate, table, split[0], seed, cache)
            for candidate in self._selector_candidates
        ]
        distinct = {columns.tobytes(): columns for columns in selections}
        sums = {key: self._evaluate_columns(table, c, split, seed) for key, c in distinct.items()}
        return np.array([sums[columns.tobytes()] for columns in selections])

    def _evaluate_columns(
        self, table: FeatureTable, columns: np.ndarray, split: Split, seed: int
    ) -> np.ndarray:
        """Return the metric's sums for each classifier candidate; NaN if it did not converge."""
        train_rows, test_rows = split
        X = table.X[np.ix_(train_rows, columns)]
        scaler = Scaler.fit(X)
        X, X_test = scaler.apply(X), scaler.apply(table.X[np.ix_(test_rows, columns)])

        def score_separately(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Iterator[tuple]:
            for index, candidate in enumerate(self.classifier.candidates):
                decision = fit_decision(self.classifier.create_estimator(candidate, seed), X, y)
                yield [index], decision.scores(X_test)[np.newaxis]

        scores = np.full((self.classifier.size, len(test_rows), table.y.max() + 1), np.nan)
        with self.classifier.translate_errors():
            score_candidates = self._grid_scorer or score_separately
            for indices, candidate_scores in score_candidates(X, table.y[train_rows], X_test):
                scores[indices] = candidate_scores
        sums = METRICS[self.metric].compute_sums(scores, table.y[test_rows])
        sums[np.isnan(scores[:, 0, 0])] = np.nan
        return sums


def _check_scores(scores: np.ndarray, expected_shape: tuple[int, int]) -> None:
    if scores.shape != expected_shape:
        raise ValueError(
            f"its scores have shape {scores.shape}; expected {expected_shape}, one for each class"
        )
    if not np.isfinite(scores).all():
        raise ValueError("its scores are NaN or infinite")


def _build_profile(candidates: list[Parameters], scores: np.ndarray) -> dict[str, dict[Any, float]]:
    """Return the best score for each value of each numeric selector parameter."""
    profile: dict[str, dict[Any, float]] = {}
    for candidate, score in zip(candidates, scores, strict=True):
        for key, value in candidate.items():
            if isinstance(value, int | float):
                curve = profile.setdefault(f"selector.{key}", {})
                curve[value] = max(float(score), curve.get(value, -np.inf))
    return profile
