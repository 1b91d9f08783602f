"""Scoring a trained model on labelled images, before and after adapting its class boundaries."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mammotex.batch.results import ImageResult
from mammotex.data.covariates import match_covariate_columns
from mammotex.data.inputs import InputSet
from mammotex.errors import DataError
from mammotex.learning.adaptation import (
    LabelledFeatures,
    adapt_boundaries,
    cross_validate_adaptation,
)
from mammotex.learning.fitted import FittedLearner
from mammotex.learning.folds import assign_stratified_group_folds
from mammotex.model.model import Model
from mammotex.study.cohort import Cohort, build_validation_cohort
from mammotex.study.leakage import Leakage, detect_leakage
from mammotex.study.scoring import Scorer

MIN_ADAPTATION_PATIENTS = 5
ADAPTATION_FOLDS = 10
MEASUREMENT_LEAKAGE_NOTE = (
    "Percent density comes from an estimator that was trained on some of these images, so its "
    "agreement with their labels is optimistic. The classes do not depend on it."
)


def get_feature_row(result: ImageResult) -> np.ndarray | None:
    """Return the features of a result from `Model.finalize_result`, or None if it gets no class."""
    return result.output.features if result.status.is_ok else None


@dataclass(frozen=True)
class ModelValidation:
    """A trained model and a cohort.

    `fitted` is the model's learner, with the cohort's classes. `data` holds the images that it can
    classify, which `has_class` marks among the cohort's included ones.
    """

    cohort: Cohort
    fitted: FittedLearner
    data: LabelledFeatures
    has_class: np.ndarray
    leakage: Leakage

    @classmethod
    def from_inputs(cls, model: Model, inputs: InputSet) -> Self:
        """Process the labelled images, and add any leakage to the notes of `inputs`."""
        match_covariate_columns(model.recipe.columns, inputs)
        try:
            cohort = build_validation_cohort(inputs, model)
        except DataError as error:
            raise error.with_prefix(inputs.name) from error
        validation = cls.from_rows(model, cohort, list(map(get_feature_row, cohort.included)))
        is_leaked, notes = validation.leakage
        if not is_leaked.any() and detect_leakage(cohort, model.pipelines[0]).is_leaked.any():
            notes = [*notes, MEASUREMENT_LEAKAGE_NOTE]
        inputs.notes[:0] = notes
        return validation

    @classmethod
    def from_rows(cls, model: Model, cohort: Cohort, rows: list[np.ndarray | None]) -> Self:
        """`rows` has each included image's features, or None if it gets no class."""
        fitted = model.fitted
        if cohort.merging is not None:
            merging = cohort.merging if fitted.merging is None else fitted.merging @ cohort.merging
            fitted = replace(fitted, merging=merging.astype(float))
        has_class = np.array([row is not None for row in rows])
        X = np.reshape([row for row in rows if row is not None], (-1, model.n_features))
        data = LabelledFeatures(X, cohort.y[has_class], cohort.patients[has_class])
        return cls(cohort, fitted, data, has_class, detect_leakage(cohort, model))

    @property
    def patients(self) -> np.ndarray:
        """The patient index of each image that the model can classify."""
        return self.cohort.patients[self.has_class]

    @property
    def patient_count(self) -> int:
        return len(set(self.patients))

    def score_original(self, seed: int) -> Scorer:
        return self._create_scorer(self.fitted.predict_proba(self.data.X), seed)

    def adapt_learner(self) -> FittedLearner:
        return adapt_boundaries(self.fitted, self.data)

    def score_adapted(self, seed: int) -> Scorer:
        """Score each patient with boundaries that were adapted without that patient."""
        folds = assign_stratified_group_folds(self.data.y, self.patients, ADAPTATION_FOLDS, seed)
        return self._create_scorer(cross_validate_adaptation(self.fitted, self.data, folds), seed)

    def expand_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Expand the probabilities for `data` to (1, included images, classes), with NaN."""
        expanded = np.full((1, len(self.has_class), len(self.cohort.classes)), np.nan)
        expanded[0, self.has_class] = probabilities
        return expanded

    def _create_scorer(self, probabilities: np.ndarray, seed: int) -> Scorer:
        is_unclassified = ~self.has_class[np.newaxis]
        folds = np.zeros(is_unclassified.shape, int)
        expanded = self.expand_probabilities(probabilities)
        return Scorer(self.cohort, expanded, is_unclassified, self.leakage.is_leaked, seed, folds)
