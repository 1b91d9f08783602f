"""The reports of `evaluate`, `validate` and `compare`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mammotex.batch.tables import Row
from mammotex.data.privacy import is_personal_column
from mammotex.recipes.defaults import format_resolved_toml
from mammotex.recipes.schema import Recipe
from mammotex.report import figures
from mammotex.report.figures import Chart, Estimate
from mammotex.report.pages import render_page
from mammotex.storage.output_directory import OutputDirectory
from mammotex.study.cross_validation import CrossValidationRun
from mammotex.study.results import Comparison, Evaluation
from mammotex.study.scoring import Scorer, Scores

MAX_LISTED_FEATURES = 15


class Report(NamedTuple):
    """A template and its `context`. `extra_charts` are saved as files, but not embedded."""

    template: str
    result: Evaluation
    context: dict[str, Any]
    charts: list[Chart]
    extra_charts: Sequence[Chart] = ()

    def write(self, directory: OutputDirectory, suffix: str | None) -> None:
        """Write report.html and, if `suffix` is set, each chart as a file in that format."""
        caveat = self.result.metrics["caveat"]
        charts = {chart.name: (chart.title, chart.encode("svg", caveat)) for chart in self.charts}
        page = render_page(self.template, self.result, charts=charts, **self.context)
        directory.write("report.html", page)
        if suffix:
            for chart in [*self.charts, *self.extra_charts]:
                name = f"figures/{directory.command}-{chart.name}.{suffix}"
                directory.write(name, chart.encode(suffix, caveat))


def _get_estimate(scores: Scores, name: str, scale: float = 1) -> Estimate:
    return Estimate(*(scale * np.array([scores[name], *scores["intervals"][name]], float)))


def _get_anonymised_groups(scores: Scores) -> dict[str, Scores]:
    """Return `by_group`, with numbered names if the column's values may identify a person."""
    groups = scores.get("by_group", {})
    if groups and is_personal_column(scores["by"]):
        return {f"group {number}": group for number, group in enumerate(groups.values(), 1)}
    return groups


def build_evaluation_report(
    result: Evaluation, scorer: Scorer, recipe: Recipe, thumbnails: dict[int, bytes]
) -> Report:
    """Build the report. `thumbnails` maps the row numbers of the worst errors to JPEG bytes."""
    metrics, y = result.metrics, scorer.cohort.y
    pooled = scorer.probabilities.reshape(-1, len(metrics["classes"]))
    has_class = np.isfinite(pooled[:, 0])
    pooled, y_true = pooled[has_class], np.tile(y, len(scorer.probabilities))[has_class]
    charts = [figures.plot_density_by_class(scorer.densities, y, metrics["classes"])]
    if metrics["auc"] is not None:
        charts.append(figures.plot_roc(pooled, y_true, metrics["per_class"]))
    if has_class.any():
        charts.append(figures.plot_reliability(pooled, y_true))
    if groups := _get_anonymised_groups(metrics):
        rows = {name: _get_estimate(group, "accuracy", 100) for name, group in groups.items()}
        title = f"Accuracy by {metrics['by']}; the dotted line is the overall accuracy"
        overall = 100 * metrics["accuracy"]
        charts.append(figures.plot_forest("groups", title, "Accuracy by image, %", rows, overall))
    features = result.features[:MAX_LISTED_FEATURES]
    if features and features[0]["weight"] is not None:
        charts.append(_plot_feature_weights(features))

    parameter_counts: dict[str, Counter] = defaultdict(Counter)
    for parameters in metrics.get("chosen", []):
        for key, value in parameters.items():
            parameter_counts[key][str(value)] += 1
    context = {
        "metrics": metrics,
        "groups": groups,
        "features": features,
        "parameter_counts": parameter_counts,
        "recipe": recipe,
        "toml": format_resolved_toml(recipe),
        "thumbnails": thumbnails,
    }
    matrix = figures.plot_confusion_matrix(metrics["confusion"], metrics["classes"])
    return Report("evaluation", result, context, charts, [matrix])


def _plot_feature_weights(features: list[Row]) -> Chart:
    rows = {
        row["feature"]: Estimate(*(row["weight"] + sign * row["weight_sd"] for sign in (0, -1, 1)))
        for row in features
    }
    title = "Weights of standardised features: mean and standard deviation over the folds"
    return figures.plot_forest("features", title, "Weight", rows, reference=0)


def build_comparison_report(result: Comparison, runs: Sequence[CrossValidationRun]) -> Report:
    recipes, tests = result.metrics["recipes"], result.main_tests
    charts = []
    for name, score_key, difference_key, label, scale in (
        ("accuracy", "accuracy", "difference", "Accuracy by image, %", 100),
        ("kappa", "kappa_linear", "kappa_difference", "Linear kappa", 1),
    ):
        rows = {
            recipe: _get_estimate(scores, score_key, scale) for recipe, scores in recipes.items()
        }
        charts.append(
            figures.plot_forest(name, f"{name.capitalize()}, with 95% intervals", label, rows)
        )
        differences = {
            f"{test['recipe']} − {test['against']}": Estimate(
                *(scale * test[difference_key + suffix] for suffix in ("", "_low", "_high"))
            )
            for test in tests
        }
        if differences:
            title, axis = f"Differences in {name}, with 95% intervals", f"{label}: difference"
            charts.append(
                figures.plot_forest(f"difference-{name}", title, axis, differences, reference=0)
            )
    profiles = {run.compiled.recipe.name: [fit.profile for fit in run.result.fits] for run in runs}
    charts += figures.plot_varied_curves(recipes) + figures.plot_tuning_curves(profiles)
    context = {
        "metrics": next(iter(recipes.values())) | result.metrics,
        "tests": tests,
        "groups": {name: _get_anonymised_groups(scores) for name, scores in recipes.items()},
    }
    return Report("comparison", result, context, charts)
