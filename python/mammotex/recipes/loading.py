"""Finding and reading recipes, with their `extends`, `set` and `variants` keys."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mammotex.errors import RecipeError, describe_error, suggest_choice
from mammotex.recipes.defaults import strip_defaults
from mammotex.recipes.overrides import Settings, apply_overrides
from mammotex.recipes.schema import (
    Recipe,
    flatten_keys,
    load_ring_sets,
    prefix_recipe_errors,
    validate_recipe,
)

BUILT_IN_DIRECTORY = Path(__file__).with_name("built_in")
DEFAULT_RECIPE = "default"
MAX_EXTENDS_DEPTH = 8  # a longer chain of `extends` is treated as a cycle

type RecipeLike = Recipe | Mapping[str, Any] | str | os.PathLike[str] | None


class _RecipeWithVariants(NamedTuple):
    recipe: Recipe
    variants: dict[str, Any]


def read_recipe(recipe: RecipeLike = None, settings: Settings = ()) -> Recipe:
    """Return a validated recipe with `settings` applied. Its plugins are not instantiated."""
    source = DEFAULT_RECIPE if recipe is None else recipe
    name = source.name if isinstance(source, Recipe) else source
    with prefix_recipe_errors("given as a table" if isinstance(name, Mapping) else name):
        if isinstance(source, Recipe):  # it may have been constructed without validation
            return apply_overrides(validate_recipe(source.table()), settings)
        return apply_overrides(_resolve_recipe(source, Path()).recipe, settings)


def _find_built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.toml"))}


def _resolve_recipe(source: Any, directory: Path, depth: int = 0) -> _RecipeWithVariants:
    variant = ""
    if isinstance(source, Mapping):
        table = dict(source)
    else:
        name, path = str(source), directory / source
        if not path.is_file() and ":" in name[len(Path(name).drive) :]:
            name, _, variant = name.rpartition(":")
        path = _find_built_in_recipes().get(name.lower(), directory / name)
        table, directory = {"name": path.stem} | _read_toml(path), path.parent
    variants, overrides = table.pop("variants", {}), table.pop("set", {})
    tables = [overrides, *variants.values()] if isinstance(variants, dict) else [variants]
    if not all(isinstance(value, dict) for value in tables):
        raise RecipeError("[set], [variants] and each variant must be tables of KEY = VALUE.")
    if "extends" in table:
        if depth > MAX_EXTENDS_DEPTH:
            raise RecipeError("It extends itself. Remove the cycle of `extends` keys.")
        base, inherited = _resolve_recipe(str(table.pop("extends")), directory, depth + 1)
        recipe, variants = strip_defaults(apply_overrides(base, table)), inherited | variants
    else:
        recipe = strip_defaults(validate_recipe(table))
    recipe = apply_overrides(recipe, flatten_keys(overrides))
    if variant:
        if variant.lower() not in variants:
            raise RecipeError(f"It has no variant '{variant}'. {suggest_choice(variant, variants)}")
        overrides = flatten_keys(variants[variant.lower()]) | {"name": f"{recipe.name}:{variant}"}
        recipe = apply_overrides(recipe, overrides)
    return _RecipeWithVariants(recipe, variants)


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        hint = suggest_choice(path.name, _find_built_in_recipes())
        raise RecipeError(f"There is no such file or built-in recipe. {hint}")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        message = f"It is not TOML in UTF-8 ({describe_error(error)}). Fix the file."
        raise RecipeError(message) from error


def format_recipe(recipe: str, settings: Settings = ()) -> str:
    """Return a recipe as self-contained TOML. An unchanged built-in one keeps its comments."""
    path = _find_built_in_recipes().get(recipe)
    if path and not settings and "extends" not in _read_toml(path):
        return path.read_text("utf-8")
    return read_recipe(recipe, settings).toml()


def list_recipes() -> dict[str, dict[str, Any]]:
    """List the built-in recipes and the named sets of topologies, as `mammotex recipes` does.

    Returns
    -------
    dict
        Under "recipes", each built-in recipe's description and variants. Under "rings", the
        topologies of each named set.

    Examples
    --------
    >>> import mammotex
    >>> mammotex.list_recipes()["rings"]["circle-small"][0]
    {'name': 'circle', 'radius': 1, 'points': 8}
    """
    recipes = {}
    for name in _find_built_in_recipes():
        recipe, variants = _resolve_recipe(name, BUILT_IN_DIRECTORY)
        recipes[name] = {"description": recipe.description, "variants": list(variants)}
    return {"recipes": recipes, "rings": load_ring_sets()}
