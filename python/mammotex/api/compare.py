"""The `compare` command."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import combinations, product
from typing import Any, NamedTuple, Unpack

import numpy as np

from mammotex.api.study_command import FigureFormat, StudyCommand
from mammotex.batch.tables import Row
from mammotex.checks import check_number
from mammotex.data.inputs import Inputs
from mammotex.learning.metrics import compute_interval, run_t_tests
from mammotex.options import LabelOptions, expand_options
from mammotex.recipes.defaults import resolve_defaults
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings, parse_values, split_pair
from mammotex.recipes.schema import Recipe
from mammotex.storage.paths import PathLike
from mammotex.study import scoring
from mammotex.study.cross_validation import CrossValidation, CrossValidationRun
from mammotex.study.results import Comparison
from mammotex.study.split_names import BY_PATIENT
from mammotex.study.splits import SplitDesign

MAX_VARIANTS = 200

type Varied = Mapping[str, Sequence[Any]] | Iterable[str]


class _Variant(NamedTuple):
    """A recipe, the name of the recipe that it was derived from, and the values that were set."""

    recipe: Recipe
    base_name: str
    varied: dict[str, Any]


@expand_options
def compare(
    data: Inputs,
    recipes: Sequence[RecipeLike] | RecipeLike = None,
    out: PathLike | None = None,
    *,
    vary: Varied = (),
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    split: str = BY_PATIENT,
    shuffle_labels: bool = False,
    by: str | None = None,
    hold_out: str | None = None,
    figures: FigureFormat | None = None,
    settings: Settings = (),
    **options: Unpack[LabelOptions],
) -> Comparison:
    """Score several recipes on the same folds, as `mammotex compare` does.

    Only images that every recipe can process are scored.

    Parameters
    ----------
    data, out, folds, repeats, seed, split, shuffle_labels, by, hold_out, figures
        As in `evaluate`.
    recipes
        One or several; by default, "default". The first is the reference for the others.
    vary
        Keys, as in `settings`, with the values to try. Each recipe runs with each combination.
    settings
        Overrides of every recipe, as with `--set`.

    Returns
    -------
    Comparison
        Each recipe's scores, and the differences between them with intervals and tests.

    Examples
    --------
    >>> import mammotex
    >>> vary = {"classifier.alpha": [10, 100]}
    >>> result = mammotex.compare("demo/phantoms/manifest.csv", vary=vary, folds=4)
    >>> [row["recipe"] for row in result.table]
    ['default classifier.alpha=10', 'default classifier.alpha=100']
    """
    design = SplitDesign(folds, repeats, seed, split, shuffle_labels, hold_out)
    sources: list[Any] = list(recipes) if isinstance(recipes, list | tuple) else [recipes]
    bases = [read_recipe(recipe, settings) for recipe in sources or [None]]
    varied_values = _parse_varied_values(vary)
    variants = _expand_variants(bases, varied_values)
    variant_recipes = [variant.recipe for variant in variants]
    command = StudyCommand("compare", data, options, out, figures, by, hold_out)
    design = replace(design, hold_out=command.hold_out)
    study = CrossValidation(command.inputs, variant_recipes)
    directory = command.prepare_directory("comparison.csv", "tests.csv")

    runs = study.run(design)
    result = Comparison(scoring.build_input_rows(study.cohort), command.inputs.notes)
    result.tests = _build_test_rows(runs, design)
    scores_by_recipe = {}
    for variant, run in zip(variants, runs, strict=True):
        name_column = {"recipe": variant.recipe.name}
        scores = run.scorer.compute_all_scores(command.group_column)
        result.table.append(_build_recipe_row(study, run, scores))
        result.predictions += [name_column | row for row in run.scorer.build_prediction_rows()]
        result.groups += [name_column | row for row in scoring.build_group_rows(scores)]
        scores_by_recipe[variant.recipe.name] = scores | {
            "base": variant.base_name,
            "varied": variant.varied,
            "chosen": [fit.chosen for fit in run.result.fits],
            "recipe": resolve_defaults(run.compiled.recipe),
        }
    is_optimistic = any(run.scorer.is_optimistic for run in runs)
    result.metrics = scoring.build_run_metadata(study.cohort, result) | {
        "protocol": study.describe_protocol(design, runs[0]),
        "optimistic": is_optimistic,
        "caveat": scoring.format_caveat(is_optimistic, design.shuffle_labels),
        "recipes": scores_by_recipe,
    }
    if directory:
        from mammotex.report.studies import build_comparison_report

        arguments = asdict(design) | {"recipes": bases, "vary": varied_values}
        entries = [entry for compiled in study.compiled_recipes for entry in compiled.entries]
        with command.write_outputs(
            directory, result, study.cohort, arguments, variant_recipes, entries
        ):
            directory.write_table("comparison.csv", result.table)
            directory.write_table("tests.csv", result.tests, ["recipe", "against"])
            build_comparison_report(result, runs).write(directory, figures)
    return result


def _parse_varied_values(vary: Varied) -> dict[str, list[Any]]:
    """Return the distinct values of each key."""
    if not isinstance(vary, Mapping):
        pairs = map(split_pair, [vary] if isinstance(vary, str) else vary)
        vary = {key: parse_values(values) for key, values in pairs}
    return {key: list({repr(v): v for v in values}.values()) for key, values in vary.items()}


def _expand_variants(bases: list[Recipe], vary: dict[str, list[Any]]) -> list[_Variant]:
    """Return each recipe with each combination of values."""
    count = len(bases) * math.prod(map(len, vary.values()))
    check_number("The number of recipes times --vary values", count, 1, MAX_VARIANTS, integer=True)
    names = [base.name for base in bases]
    variants = []
    for number, base in enumerate(bases, 1):
        base_name = base.name if names.count(base.name) == 1 else f"{base.name} #{number}"
        for values in product(*vary.values()):
            varied = dict(zip(vary, values, strict=True))
            name = " ".join([base_name, *(f"{key}={value}" for key, value in varied.items())])
            variants.append(_Variant(read_recipe(base, varied | {"name": name}), base_name, varied))
    return variants


def _build_recipe_row(
    study: CrossValidation, run: CrossValidationRun, scores: scoring.Scores
) -> Row:
    compiled, selections = run.compiled, [fit.columns for fit in run.result.fits]
    spatial = np.flatnonzero(compiled.pipeline.columns.spatial)
    return {
        "recipe": compiled.recipe.name,
        **scoring.build_score_columns(scores),
        "n_features": len(compiled.feature_names),
        "n_selected": float(np.mean([len(columns) for columns in selections])),
        "spatial_share": float(np.mean([np.isin(c, spatial).mean() for c in selections])),
        "seconds_per_image": float(np.median([o.seconds for o in study.get_outputs(compiled)])),
        "protocol": run.scorer.protocol,
    }


def _build_test_rows(runs: list[CrossValidationRun], design: SplitDesign) -> list[Row]:
    """Test each recipe against each earlier one, on the same resamples and the same folds."""
    resampled = [run.scorer.compute_bootstrap_scores() for run in runs]
    accuracies = [run.scorer.compute_fold_accuracies() for run in runs]
    rows = []
    for earlier, later in combinations(range(len(runs)), 2):
        row: Row = {
            "recipe": runs[later].compiled.recipe.name,
            "against": runs[earlier].compiled.recipe.name,
        }
        for column, score in (("difference", "accuracy"), ("kappa_difference", "kappa_linear")):
            differences = resampled[later][score] - resampled[earlier][score]
            low, high = compute_interval(differences)
            row |= {column: float(differences[0]), f"{column}_low": low, f"{column}_high": high}
        differences = accuracies[later] - accuracies[earlier]
        row |= run_t_tests(differences.ravel(), differences.shape[1])
        is_optimistic = runs[earlier].scorer.is_optimistic or runs[later].scorer.is_optimistic
        caveat = scoring.format_caveat(is_optimistic, design.shuffle_labels)
        rows.append(row | {"protocol": design.title + caveat, "caveat": caveat.strip()})
    return rows
