"""The `train` command."""

import warnings
from typing import Unpack

import numpy as np
from threadpoolctl import threadpool_limits

from mammotex.checks import check_number
from mammotex.data.inputs import Inputs, collect_inputs
from mammotex.errors import MammotexError, RecipeError, describe_error
from mammotex.learning.fitted import FittedLearner
from mammotex.model.archive import is_model
from mammotex.model.model import Model
from mammotex.model.summary import Training
from mammotex.options import LabelOptions, expand_options
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.storage.output_file import OutputFile
from mammotex.storage.paths import PathLike
from mammotex.study.advice import recommend_adaptation
from mammotex.study.cross_validation import CrossValidation
from mammotex.study.leakage import collect_fingerprints
from mammotex.study.scoring import Scores, build_input_rows
from mammotex.study.splits import MAX_FOLDS, MIN_TRAINING_PATIENTS, SplitDesign, check_seed

NO_ESTIMATE_NOTE = "There is no cross-validated estimate."


@expand_options
def train(
    data: Inputs,
    recipe: RecipeLike = None,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    folds: int = 5,
    settings: Settings = (),
    **options: Unpack[LabelOptions],
) -> Model:
    """Tune and fit a recipe on all labelled images, as `mammotex train` does.

    Parameters
    ----------
    data
        Labelled images: a table, a DataFrame, a known data set's directory, or several of them.
    recipe
        A built-in name, a TOML file, a dict or a `Recipe`; by default, "default".
    out
        The model's file. Without it, nothing is written.
    seed
        The random seed.
    folds
        The number of folds for the cross-validated estimate, or 0 for none. It does not change the
        model.
    settings
        Overrides of the recipe, as with `--set`.

    Returns
    -------
    Model
        Its `training` holds the estimate, and a note if `adapt` would do better.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.train("demo/phantoms/manifest.csv", out="model.mtx", folds=0)
    <Model default, classes A, B, C, D>
    """
    check_seed(seed)
    check_number("--folds", folds, 2, MAX_FOLDS, integer=True, choices=[None, 0])
    loaded = read_recipe(recipe, settings)
    inputs = collect_inputs(data, options, labelled=True)
    study = CrossValidation(inputs, [loaded])
    output = OutputFile(out, is_model, inputs.directories) if out else None

    study.read_cohort(MIN_TRAINING_PATIENTS, study.max_rows)
    fitted, cohort = _fit_learner(study, seed), study.cohort
    estimate = _estimate_scores(study, folds, seed) if folds else {}
    (compiled,) = study.compiled_recipes
    model = Model(
        compiled.recipe,
        compiled.pipeline,
        cohort.classes,
        fitted,
        {"seed": seed, "n_images": len(cohort.y), "n_patients": len(set(cohort.patients))},
        collect_fingerprints(cohort),
        Training(build_input_rows(cohort), inputs.notes, estimate),
    )
    if output:
        with output.open() as file:
            model.write(file)
    return model


def _fit_learner(study: CrossValidation, seed: int) -> FittedLearner:
    from sklearn.exceptions import ConvergenceWarning

    (compiled,) = study.compiled_recipes
    table = study.get_feature_table(compiled)
    with threadpool_limits(1), warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("default", ConvergenceWarning)
        fitted = compiled.plan.fit(table, np.arange(len(table.y)), seed)
    if not fitted.converged:
        raise RecipeError(
            f"Recipe {compiled.recipe.name}: The {compiled.plan.classifier.name} did not converge, "
            "so no model was saved. Lower its C, or search for it."
        )
    if caught:  # a plugin without `converged_` reports only by a warning
        warning = describe_error(caught[-1].message)  # type: ignore[arg-type]
        study.inputs.notes.append(f"A fit of the recipe's learners warned: {warning}")
    return fitted


def _estimate_scores(study: CrossValidation, fold_count: int, seed: int) -> Scores:
    """Return cross-validated scores. If the folds are too small, add a note and return {}."""
    cohort, notes = study.cohort, study.inputs.notes
    design = SplitDesign(min(fold_count, len(set(cohort.patients))), seed=seed)
    if (min_count := min(cohort.count_patients())) < design.min_patients_to_fit:
        notes.append(
            f"{NO_ESTIMATE_NOTE} A class has {min_count} patients, and it needs "
            f"{design.min_patients_to_fit}. With so few, mammotex adapt gives a safer model."
        )
        return {}
    try:
        (run,) = study.cross_validate(design)
    except MammotexError as error:
        notes.append(f"{NO_ESTIMATE_NOTE} {error}")
        return {}
    scores = run.scorer.compute_scores()
    if recommendation := recommend_adaptation(study.inputs, run, scores):
        notes.append(recommendation)
    return scores
