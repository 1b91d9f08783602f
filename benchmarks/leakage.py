"""How much feature selection before cross-validation inflates a score. No command allows it."""

import numpy as np

import mammotex
from benchmarks.inputs import extract_feature_table
from benchmarks.pages import PAPER_DATASETS, format_table
from mammotex.learning.cross_validation import cross_validate
from mammotex.learning.folds import assign_stratified_group_folds, shuffle_labels_between_groups
from mammotex.recipes.search import build_learning_plan
from mammotex.runtime import count_cores

# For each dataset, Li's recipe and the best number of features that the paper reports.
LI_SETTINGS = {"mias": ("li2022", 127), "inbreast": ("li2022-inbreast", 80)}


def measure_selection_leakage() -> str:
    rows = []
    for name, (recipe, feature_count) in LI_SETTINGS.items():
        nested_plan, leaky_plan = (
            build_learning_plan(mammotex.load_recipe(recipe, ["classifier.kernel=rbf", selector]))
            for selector in (f"selector.n_features={feature_count}", "selector=none")
        )
        original = extract_feature_table(name, recipe)
        shuffled = original._replace(
            y=shuffle_labels_between_groups(original.y, original.groups, 0)
        )
        for title, table in (("True", original), ("Shuffled between patients", shuffled)):
            columns = mammotex.RFE(feature_count).fit(table.X, table.y).get_support()
            preselected = table._replace(X=table.X[:, columns], sources=table.sources[columns])
            folds = assign_stratified_group_folds(table.y, table.groups, 10, 0)[np.newaxis]
            plans_and_tables = [(nested_plan, table), (leaky_plan, preselected)]
            results = cross_validate(plans_and_tables, folds, 0, count_cores())
            scores = (f"{100 * np.mean(result.predicted == table.y):.1f}" for result in results)
            rows.append([PAPER_DATASETS[name], feature_count, title, *scores])
    header = ["Data", "Features", "Labels", "RFE inside the folds", "RFE before them"]
    return format_table(header, rows)
