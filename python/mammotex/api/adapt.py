"""The `adapt` command."""

import os
from dataclasses import replace
from typing import Unpack

from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.errors import DataError, UsageError
from mammotex.model.archive import is_model
from mammotex.model.model import BUILT_IN_MODEL, Model, resolve_model
from mammotex.model.summary import Training
from mammotex.options import LabelOptions, expand_options
from mammotex.storage.output_file import OutputFile
from mammotex.storage.paths import PathLike
from mammotex.study.leakage import collect_fingerprints
from mammotex.study.scoring import build_input_rows
from mammotex.study.splits import check_seed
from mammotex.study.validation import MIN_ADAPTATION_PATIENTS, ModelValidation


@expand_options
def adapt(
    data: Inputs,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    **options: Unpack[LabelOptions],
) -> Model:
    """Move a model's class boundaries to match a site's readers, as `mammotex adapt` does.

    About 30 patients are enough, and a class may be rare or absent. The features, their weights and
    the range check do not change. If classes are merged, the new model predicts the merged ones.

    Parameters
    ----------
    data
        Labelled images: a table, a DataFrame, a known data set's directory, or several of them.
    model
        A `Model` or its file; by default, the built-in one.
    out
        The new model's file. Without it, nothing is written.
    seed
        The seed of the estimate's folds and intervals. It does not change the model.

    Returns
    -------
    Model
        Its `training` holds the original model's scores, and cross-validated ones for the new one.

    Examples
    --------
    >>> import mammotex
    >>> model = mammotex.adapt("demo/phantoms/new.csv", "demo/synthetic.mtx")
    >>> model.about["adapted_to"]
    {'n_images': 12, 'n_patients': 6}
    """
    check_seed(seed)
    inputs = collect_inputs(data, options, labelled=True)
    original = resolve_model(model)
    source = None if isinstance(model, Model) else model or BUILT_IN_MODEL
    if out and source and os.path.exists(out) and os.path.samefile(out, source):
        raise UsageError(f"{out} is the model to adapt, and would be lost. Choose another --out.")
    output = OutputFile(out, is_model, inputs.directories) if out else None

    validation = ModelValidation.from_inputs(original, inputs)
    _check_patient_count(validation, inputs.name)
    before = validation.score_original(seed).compute_scores()
    after = validation.score_adapted(seed).compute_scores()
    cohort = validation.cohort
    sizes = {"n_images": len(validation.patients), "n_patients": validation.patient_count}
    adapted = replace(
        original,
        classes=cohort.classes,
        fitted=validation.adapt_learner(),
        about=original.about | {"adapted_to": sizes},
        fingerprints=collect_fingerprints(cohort, original.fingerprints),
        training=Training(build_input_rows(cohort), inputs.notes, after, before),
    )
    if output:
        with output.open() as file:
            adapted.write(file)
    return adapted


def _check_patient_count(validation: ModelValidation, data_name: str) -> None:
    if validation.patient_count >= MIN_ADAPTATION_PATIENTS:
        return
    message = (
        f"{data_name}: The model can classify images of {validation.patient_count} patients, and "
        f"adapt needs {MIN_ADAPTATION_PATIENTS}; about 30 are recommended. Add patients."
    )
    if example := next((r for r in validation.cohort.included if not r.status.is_ok), None):
        message += f" Some got no class, such as {example.record.path}: {example.status.message}"
    raise DataError(message)
