"""Loading a recipe, and checking the plugins that it names."""

from mammotex.pipeline import Pipeline
from mammotex.recipes.loading import RecipeLike, read_recipe
from mammotex.recipes.overrides import Settings
from mammotex.recipes.schema import Recipe
from mammotex.recipes.search import build_learning_plan


def load_recipe(recipe: RecipeLike = None, settings: Settings = ()) -> Recipe:
    """Load a recipe, and test it on a generated image.

    It raises every error that a command would raise for the recipe before reading an image.

    Parameters
    ----------
    recipe
        A built-in name, a TOML file, or a dict with a file's keys; by default, "default".
    settings
        Overrides, as with `--set`: `{"classifier.C": 10}` or `["classifier.C=10"]`.

    Returns
    -------
    Recipe
        What the other functions take as `recipe`.

    Examples
    --------
    >>> import mammotex
    >>> recipe = mammotex.load_recipe("default", {"preprocess": [], "segmenter": "full-image"})
    >>> recipe.preprocess, recipe.segmenter
    ([], {'name': 'full-image'})
    """
    loaded = read_recipe(recipe, settings)
    _ = Pipeline.from_recipe(loaded).columns, build_learning_plan(loaded)
    return loaded
