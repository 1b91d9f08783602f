"""The `evaluate` command."""

from dataclasses import asdict, replace
from typing import Unpack

from mammotex.api.study_command import FigureFormat, StudyCommand
from mammotex.data.inputs import Inputs
from mammotex.learning.stability import build_feature_rows, compute_feature_stability
from mammotex.options import LabelOptions, expand_options
from mammotex.plugins.provenance import describe_plugins
from mammotex.recipes.defaults import format_resolved_toml, resolve_defaults
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.storage.paths import PathLike
from mammotex.study.cross_validation import CompiledRecipe, CrossValidation
from mammotex.study.results import Evaluation
from mammotex.study.split_names import BY_PATIENT
from mammotex.study.splits import SplitDesign


@expand_options
def evaluate(
    data: Inputs,
    recipe: RecipeLike = None,
    out: PathLike | None = None,
    *,
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    split: str = BY_PATIENT,
    shuffle_labels: bool = False,
    by: str | None = None,
    hold_out: str | None = None,
    figures: FigureFormat | None = None,
    settings: Settings = (),
    caveat: str = "",
    **options: Unpack[LabelOptions],
) -> Evaluation:
    """Score a recipe by nested cross-validation, as `mammotex evaluate` does.

    Parameters
    ----------
    data
        Labelled images: a table, a DataFrame, a known data set's directory, or several of them.
    recipe
        A built-in name, a TOML file, a dict or a `Recipe`; by default, "default".
    out
        The directory for the results. Without it, nothing is written.
    folds, repeats, seed
        The number of outer folds, the number of repeats with other folds, and the random seed.
    split
        "woman" or "leave-one-woman-out". "image" and "leave-one-image-out" are optimistic.
    shuffle_labels
        A control: labels are shuffled between patients, so the scores should be at chance.
    by
        A column, such as a site or "scanner". Each of its values is also scored separately.
    hold_out
        A column whose values are the folds: each is tested after training on the others.
    figures
        "svg" or "pdf", to save each chart of the report in `out`/figures.
    settings
        Overrides of the recipe, as with `--set`.
    caveat
        A sentence to put first in the notes and the report.

    Returns
    -------
    Evaluation
        The scores with their intervals, the predictions, and the features' weights.

    Examples
    --------
    >>> import mammotex
    >>> result = mammotex.evaluate("demo/phantoms/manifest.csv", folds=4)
    >>> result.metrics["n_patients"], result.predictions[0]["protocol"]
    (24, 'by woman')
    """
    design = SplitDesign(folds, repeats, seed, split, shuffle_labels, hold_out)
    loaded = read_recipe(recipe, settings)
    command = StudyCommand("evaluate", data, options, out, figures, by, hold_out)
    design = replace(design, hold_out=command.hold_out)
    study = CrossValidation(command.inputs, [loaded])
    directory = command.prepare_directory("recipe.toml", "features.csv")

    (run,) = study.run(design)
    if caveat:
        command.inputs.notes.insert(0, caveat)
    compiled, feature_names = run.compiled, run.compiled.feature_names
    result = command.build_evaluation(loaded.name, run.scorer)
    result.features = [
        row | {"protocol": run.scorer.protocol}
        for row in build_feature_rows(feature_names, run.table.X, run.result)
    ]
    result.metrics |= {
        "protocol": study.describe_protocol(design, run),
        "n_features": len(feature_names),
        "feature_stability": compute_feature_stability(run.result, len(feature_names)),
        "chosen": [fit.chosen for fit in run.result.fits],
        "recipe": resolve_defaults(compiled.recipe),
    }
    if directory:
        from mammotex.report.studies import build_evaluation_report

        cohort, arguments = study.cohort, asdict(design) | {"recipe": loaded, "caveat": caveat}
        thumbnails = command.load_error_thumbnails(result, cohort, compiled.pipeline)
        report = build_evaluation_report(result, run.scorer, compiled.recipe, thumbnails)
        with command.write_outputs(
            directory, result, cohort, arguments, [loaded], compiled.entries
        ):
            directory.write_table("features.csv", result.features)
            directory.write("recipe.toml", _format_recipe_file(compiled))
            report.write(directory, figures)
    return result


def _format_recipe_file(compiled: CompiledRecipe) -> str:
    """Return the resolved recipe, after comments with the hashes that reveal an edited plugin."""
    comments = "".join(
        f"# The {plugin['kind']} {plugin['name']!a} had the source hash {plugin['source_hash']}.\n"
        for plugin in describe_plugins(compiled.entries)
    )
    return comments + format_resolved_toml(compiled.recipe)
