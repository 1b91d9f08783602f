"""Cross-validating several recipes on one labelled data set, which is read once."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from mammotex.batch.progress import track_progress
from mammotex.data import covariates
from mammotex.data.inputs import InputSet
from mammotex.errors import DataError
from mammotex.learning.cross_validation import CrossValidationResult, cross_validate
from mammotex.learning.folds import shuffle_labels_between_groups
from mammotex.learning.tuning import FeatureTable, LearningPlan
from mammotex.options import get_core_count
from mammotex.pipeline import Pipeline
from mammotex.plugins.registry import PluginEntry, get_registry
from mammotex.recipes.schema import LEARNER_KINDS, Recipe
from mammotex.recipes.search import build_learning_plan
from mammotex.results import PipelineResult
from mammotex.study.cohort import Cohort, build_training_cohort
from mammotex.study.leakage import detect_leakage
from mammotex.study.scoring import Scorer
from mammotex.study.splits import SplitDesign


class CompiledRecipe(NamedTuple):
    """A recipe with its plugins instantiated. The patterns in its `columns` are expanded."""

    recipe: Recipe
    pipeline: Pipeline
    plan: LearningPlan

    @property
    def feature_names(self) -> list[str]:
        return [*self.pipeline.columns.names, *self.recipe.columns]

    @property
    def entries(self) -> list[PluginEntry]:
        tables = {kind: getattr(self.recipe, kind) for kind in LEARNER_KINDS}
        learners = [
            get_registry().get_entry(k, table["name"]) for k, table in tables.items() if table
        ]
        return [*self.pipeline.entries, *learners]


class CrossValidationRun(NamedTuple):
    """The cross-validation of one recipe."""

    compiled: CompiledRecipe
    table: FeatureTable
    result: CrossValidationResult
    scorer: Scorer


class CrossValidation:
    """The constructor checks the recipes. `read_cohort` processes the images, and sets `cohort`."""

    cohort: Cohort

    def __init__(self, inputs: InputSet, recipes: Sequence[Recipe]) -> None:
        self.inputs = inputs
        self._pipelines: dict[str, Pipeline] = {}
        self._tables: dict[tuple[str, ...], FeatureTable] = {}
        self.compiled_recipes = [self._compile_recipe(recipe) for recipe in recipes]
        columns = [name for compiled in self.compiled_recipes for name in compiled.recipe.columns]
        covariates.skip_missing_covariates(inputs, list(dict.fromkeys(columns)))

    def _compile_recipe(self, recipe: Recipe) -> CompiledRecipe:
        pipeline = Pipeline.from_recipe(recipe)
        columns = covariates.match_covariate_columns(recipe.columns, self.inputs)
        recipe = replace(recipe, columns=columns)
        pipeline = self._pipelines.setdefault(pipeline.key, pipeline)
        return CompiledRecipe(recipe, pipeline, build_learning_plan(recipe))

    @property
    def max_rows(self) -> int | None:
        return min(filter(None, (c.plan.max_rows for c in self.compiled_recipes)), default=None)

    def read_cohort(self, min_patients: int, max_images: int | None) -> None:
        """Process the images, unless there are too many, or a class has too few patients."""
        needs_order = any(compiled.plan.needs_order for compiled in self.compiled_recipes)
        pipelines = list(self._pipelines.values())
        try:
            self.cohort = build_training_cohort(
                self.inputs, pipelines, min_patients, needs_order, max_images
            )
        except DataError as error:
            raise error.with_prefix(self.inputs.name) from error

    def run(self, design: SplitDesign) -> list[CrossValidationRun]:
        """Read the cohort, and cross-validate every recipe."""
        max_images = self.max_rows and design.compute_max_images(self.max_rows, self.inputs)
        self.read_cohort(design.min_patients_to_score, max_images)
        if design.shuffle_labels:
            y = shuffle_labels_between_groups(self.cohort.y, self.cohort.patients, design.seed)
            self.cohort = replace(self.cohort, y=y)
        return self.cross_validate(design)

    def get_outputs(self, compiled: CompiledRecipe) -> list[PipelineResult]:
        """Return the result of one recipe's pipeline for each included image."""
        index = list(self._pipelines).index(compiled.pipeline.key)
        return [result.outputs[index] for result in self.cohort.included]

    def get_feature_table(self, compiled: CompiledRecipe) -> FeatureTable:
        """Recipes with equal features get the same object, and so share their feature rankings."""
        cohort, columns = self.cohort, compiled.recipe.columns
        key = compiled.pipeline.key, *columns
        if key not in self._tables:
            rows = [
                np.append(output.features, covariates.get_covariates(result.record, columns))
                for output, result in zip(self.get_outputs(compiled), cohort.included, strict=True)
            ]
            sources = covariates.append_covariate_sources(
                compiled.pipeline.columns.sources, columns
            )
            self._tables[key] = FeatureTable(np.array(rows), cohort.y, cohort.patients, sources)
        return self._tables[key]

    def cross_validate(self, design: SplitDesign) -> list[CrossValidationRun]:
        """Run every recipe on the same folds. Caveats are added to the notes of `inputs`."""
        options, folds = self.inputs.options, design.assign_folds(self.cohort)
        pairs = [(c.plan, self.get_feature_table(c)) for c in self.compiled_recipes]
        fit_count = len(pairs) * len(folds) * (folds.max() + 1)
        with track_progress("Folds", fit_count, options["progress"]) as advance:
            results = cross_validate(
                pairs, folds, design.seed, get_core_count(options), advance, bool(design.hold_out)
            )

        leakages = {key: detect_leakage(self.cohort, p) for key, p in self._pipelines.items()}
        notes = design.notes + [note for leakage in leakages.values() for note in leakage.notes]
        runs = []
        for compiled, (_, table), result in zip(self.compiled_recipes, pairs, results, strict=True):
            is_leaked = leakages[compiled.pipeline.key].is_leaked
            scorer = Scorer(
                self.cohort,
                result.probabilities,
                result.is_outlier,
                is_leaked,
                design.seed,
                folds,
                design,
            )
            runs.append(CrossValidationRun(compiled, table, result, scorer))
            if unconverged_count := sum(not fit.converged for fit in result.fits):
                notes.append(
                    f"The {compiled.plan.classifier.name} of {compiled.recipe.name} did not "
                    f"converge in {unconverged_count} of {len(result.fits)} folds. Lower its C, or "
                    "search for it."
                )
        self.inputs.notes[:0] = dict.fromkeys(notes)
        return runs

    def describe_protocol(self, design: SplitDesign, run: CrossValidationRun) -> dict[str, Any]:
        """Return the design as it was carried out, for `metrics.json`."""
        fold_count = len(run.result.fits) // design.repeats
        return asdict(design) | {"folds": fold_count, "view": self.inputs.options["view"]}
