"""Checking whether the adapted built-in model would outperform a newly trained one."""

from dataclasses import replace

import numpy as np

from mammotex.batch.runner import reprocess_images
from mammotex.data.inputs import InputSet
from mammotex.data.label_mapping import map_labels
from mammotex.data.labels import Classes
from mammotex.errors import DataError, ModelError
from mammotex.model.model import Model, load_model
from mammotex.model.summary import format_score_line
from mammotex.study.cross_validation import CrossValidationRun
from mammotex.study.leakage import detect_leakage
from mammotex.study.scoring import Scores
from mammotex.study.validation import MIN_ADAPTATION_PATIENTS, ModelValidation, get_feature_row

# With more images, a second pass is slow, and there is enough data to train on.
MAX_REPROCESSED_IMAGES = 1000


def recommend_adaptation(inputs: InputSet, run: CrossValidationRun, trained: Scores) -> str:
    """Return a note if the adapted built-in model has a higher κ and no lower accuracy, or ""."""
    cohort = run.scorer.cohort
    try:
        model = load_model()
        mapping = map_labels(Classes(cohort.classes, True, {}), model.classes)
    except ModelError, DataError:
        return ""  # it cannot be loaded here, or the labels are on another scale
    if detect_leakage(cohort, model).is_leaked.any():
        return ""  # its scores would be optimistic
    if (rows := _get_feature_rows(model, inputs, run)) is None:
        return ""
    y = np.array([mapping.index_by_label[name] for name in cohort.classes])[cohort.y]
    mapped_cohort = replace(cohort, classes=mapping.classes, y=y, merging=mapping.merging)
    validation = ModelValidation.from_rows(model, mapped_cohort, rows)
    if validation.patient_count < MIN_ADAPTATION_PATIENTS:
        return ""
    adapted = validation.score_adapted(run.scorer.seed).compute_scores()
    has_higher_kappa = (adapted["kappa_linear"] or 0) > trained["kappa_linear"]
    if has_higher_kappa and adapted["accuracy"] >= trained["accuracy"]:
        title = "mammotex adapt would do better on these images. The built-in model, adapted"
        return format_score_line(title, adapted) + "."
    return ""


def _get_feature_rows(
    model: Model, inputs: InputSet, run: CrossValidationRun
) -> list[np.ndarray | None] | None:
    """Return the model's features for the run's images, or None if that would take too long."""
    if run.compiled.pipeline.key == model.pipeline.key:
        X = run.table.X[:, : model.n_features]
        pairs = zip(X, model.fitted.is_outlier(X), strict=True)
        return [None if is_outside else row for row, is_outside in pairs]
    included = run.scorer.cohort.included
    if len(included) > MAX_REPROCESSED_IMAGES:
        return None
    results = reprocess_images(inputs, included, model.pipeline)
    return [get_feature_row(model.finalize_result(result)) for result in results]
