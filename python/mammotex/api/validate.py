"""The `validate` command."""

from typing import Unpack

from mammotex.api.study_command import FigureFormat, StudyCommand
from mammotex.data.inputs import Inputs
from mammotex.model.model import Model, resolve_model
from mammotex.options import LabelOptions, expand_options
from mammotex.recipes.defaults import resolve_defaults
from mammotex.recipes.schema import PluginLike
from mammotex.storage.paths import PathLike
from mammotex.study.results import Evaluation
from mammotex.study.splits import check_seed
from mammotex.study.validation import ModelValidation


@expand_options
def validate(
    data: Inputs,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    *,
    by: str | None = None,
    seed: int = 0,
    figures: FigureFormat | None = None,
    dense_tissue: PluginLike | None = None,
    **options: Unpack[LabelOptions],
) -> Evaluation:
    """Score a trained model on labelled images, as `mammotex validate` does.

    Labels are mapped to the model's classes by their order, so 1 to 4 stand for A to D. An image
    that gets no class counts as wrong in accuracy.

    Parameters
    ----------
    data
        Labelled images: a table, a DataFrame, a known data set's directory, or several of them.
    model
        A `Model` or its file; by default, the built-in one.
    out
        The directory for the results. Without it, nothing is written.
    by
        A column, such as a site or "scanner". Each of its values is also scored separately.
    seed
        The seed of the bootstrap intervals.
    figures
        "svg" or "pdf", to save each chart of the report in `out`/figures.
    dense_tissue
        The estimator for percent density, instead of the default recipe's.

    Returns
    -------
    Evaluation
        The scores with their intervals, and the predictions.

    Examples
    --------
    >>> import mammotex
    >>> result = mammotex.validate("demo/phantoms/new.csv", "demo/synthetic.mtx", by="view")
    >>> result.metrics["n_images"], list(result.metrics["by_group"])
    (12, ['CC', 'MLO'])
    """
    check_seed(seed)
    command = StudyCommand("validate", data, options, out, figures, by)
    loaded = resolve_model(model, dense_tissue)
    directory = command.prepare_directory()

    scorer = ModelValidation.from_inputs(loaded, command.inputs).score_original(seed)
    title = "the built-in model" if model is None else f"a model of recipe {loaded.recipe.name}"
    result = command.build_evaluation(title, scorer)
    result.metrics |= {
        "protocol": {"seed": seed, "view": command.inputs.options["view"]},
        "model": {"classes": loaded.classes, **loaded.about},
        "n_features": loaded.n_features,
        "recipe": resolve_defaults(loaded.recipe),
    }
    if directory:
        from mammotex.report.studies import build_evaluation_report

        cohort, recipes = scorer.cohort, [loaded.recipe]
        arguments = {"model": model, "seed": seed, "dense_tissue": loaded.dense_tissue}
        thumbnails = command.load_error_thumbnails(result, cohort, loaded.pipelines[0])
        report = build_evaluation_report(result, scorer, loaded.recipe, thumbnails)
        with command.write_outputs(directory, result, cohort, arguments, recipes, loaded.entries):
            report.write(directory, figures)
    return result
