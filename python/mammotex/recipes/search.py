"""Building a learning plan from a recipe's selector, classifier and search."""

from mammotex.errors import PluginError, RecipeError
from mammotex.learning.estimators import check_parameters
from mammotex.learning.tuning import LearningPlan, SearchSpace
from mammotex.plugins.registry import get_registry
from mammotex.recipes.defaults import DEFAULTS_KEY
from mammotex.recipes.schema import PluginTable, Recipe, prefix_recipe_errors

MAX_CANDIDATES = 200_000
_REQUIRED_METHODS = {"selector": ("fit", "get_support"), "classifier": ("fit", "predict")}


def build_learning_plan(recipe: Recipe) -> LearningPlan:
    with prefix_recipe_errors(recipe.name):
        for key in recipe.search:
            kind = key.partition(".")[0]
            if kind not in _REQUIRED_METHODS or not getattr(recipe, kind) or key == f"{kind}.name":
                raise RecipeError(
                    f"'{key}' cannot be searched. [search] takes parameters of the recipe's "
                    "selector and classifier; for anything else, use compare --vary."
                )
        selector = None
        if recipe.selector:
            selector = build_search_space("selector", recipe.selector, recipe.search)
        classifier = build_search_space("classifier", recipe.classifier, recipe.search)
        candidate_count = classifier.size * (selector.size if selector else 1)
        if candidate_count > MAX_CANDIDATES:
            raise RecipeError(
                f"[search] has {candidate_count} settings; the limit is {MAX_CANDIDATES}."
            )
    tuning = recipe.tuning
    return LearningPlan(selector, classifier, tuning.folds, tuning.metric, tuning.range_margin)


def build_search_space(kind: str, table: PluginTable, search: dict[str, list]) -> SearchSpace:
    """Return the candidates of a selector or classifier. Each searched value is checked once."""
    entry = get_registry().get_entry(kind, table["name"])
    fixed = {key: value for key, value in table.items() if key not in ("name", DEFAULTS_KEY)}
    grid = {k.partition(".")[2]: v for k, v in search.items() if k.startswith(f"{kind}.")}
    space = SearchSpace(f"{kind} '{entry.name}'", entry.create, fixed, grid)
    methods = _REQUIRED_METHODS[kind]
    if not all(hasattr(space.prototype, method) for method in methods):
        raise PluginError(f"The {space.name} must have the methods {' and '.join(methods)}.")
    try:
        check_parameters(space.prototype)
        for key, values in grid.items():
            for value in values[1:]:
                check_parameters(
                    space.create_estimator(space.first_candidate | {key: value}, seed=0)
                )
    except ValueError as error:
        raise PluginError(f"The {space.name} rejected its parameters: {error}") from error
    return space
