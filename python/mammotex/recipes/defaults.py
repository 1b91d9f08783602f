"""Resolving the default parameters of a recipe's plugins, so that later defaults cannot change it.

Features are named after the parameters that the recipe specifies. A resolved plugin therefore lists
its other parameters under `by_default`, and loading removes those that still equal the default.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from mammotex.plugins.registry import get_registry
from mammotex.recipes.schema import (
    BLOCK_KINDS,
    IMAGE_KINDS,
    LEARNER_KINDS,
    PluginTable,
    Recipe,
    convert_to_list,
    validate_recipe,
)

DEFAULTS_KEY = "by_default"


def iterate_plugins(table: dict[str, Any]) -> Iterator[tuple[str, PluginTable]]:
    """Yield the kind and the table of each plugin in a `Recipe.table()`."""
    sections = [
        (table, IMAGE_KINDS | LEARNER_KINDS),
        *((b, BLOCK_KINDS) for b in table["features"]),
    ]
    for section, kinds in sections:
        for key, kind in kinds.items():
            for plugin in convert_to_list(section.get(key, [])):
                yield kind, plugin


def _get_defaults(kind: str, name: str) -> dict[str, Any]:
    """Return the defaults that a recipe file can hold, which excludes None, NaN and objects."""
    defaults: dict[str, Any] = {"angle": 0} if kind == "topology" else {}
    for key, parameter in get_registry().get_entry(kind, name).parameters.items():
        try:
            text = json.dumps(parameter.default, allow_nan=False)
        except TypeError, ValueError:
            continue
        # scikit-learn gives the default "deprecated" to a parameter that it will remove.
        if key != "name" and "null" not in text and text != '"deprecated"':
            defaults[key] = json.loads(text)
    return defaults


def add_defaults(table: dict[str, Any], kind: str, plugin: PluginTable, defaults: dict) -> None:
    """Add to one `plugin` of a recipe's `table` the `defaults` that are not set or searched."""
    added = [
        key for key in defaults if key not in plugin and f"{kind}.{key}" not in table["search"]
    ]
    if added or kind in LEARNER_KINDS:
        plugin |= {key: defaults[key] for key in added} | {DEFAULTS_KEY: added}


def resolve_defaults(recipe: Recipe, skipped_kinds: Collection[str] = ()) -> dict[str, Any]:
    """Return the recipe as plain data with every default written out. It loads as `recipe`.

    Plugins of `skipped_kinds` are left unchanged, and are not imported.
    """
    table = recipe.table()
    for kind, plugin in iterate_plugins(table):
        if DEFAULTS_KEY not in plugin and kind not in skipped_kinds:
            add_defaults(table, kind, plugin, _get_defaults(kind, plugin["name"]))
    return table


def format_resolved_toml(recipe: Recipe) -> str:
    import tomli_w

    return tomli_w.dumps(resolve_defaults(recipe))


def strip_defaults(recipe: Recipe, skipped_kinds: Collection[str] = ()) -> Recipe:
    """Invert `resolve_defaults`, except for values that differ from today's default.

    Plugins of `skipped_kinds` stay resolved, so that neither function imports them.
    """
    table = recipe.table()
    for kind, plugin in iterate_plugins(table):
        defaulted_keys = [] if kind in skipped_kinds else plugin.pop(DEFAULTS_KEY, [])
        if defaulted_keys and isinstance(defaulted_keys, list):
            for key, default in _get_defaults(kind, plugin["name"]).items():
                if key in defaulted_keys and plugin.get(key) == default:
                    del plugin[key]
    return validate_recipe(table)
