"""Overriding a recipe's values by dotted keys, as `--set` and `--vary` do."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mammotex.errors import RecipeError
from mammotex.plugins.registry import get_registry
from mammotex.recipes.schema import (
    BLOCK_KINDS,
    IMAGE_KINDS,
    LEARNER_KINDS,
    Block,
    Recipe,
    convert_to_list,
    expand_ring_sets,
    get_field_names,
    validate_recipe,
)

type Settings = Mapping[str, Any] | Iterable[str]
type Table = dict[str, Any]

_PLUGIN_KINDS = IMAGE_KINDS | BLOCK_KINDS | LEARNER_KINDS
# A block has one scale, so setting either of these keys removes the other.
_EXCLUSIVE_SCALES = {"pixel_mm": "breast_pixels", "breast_pixels": "pixel_mm"}
# Either of these fixes the number of selected features, so the other is no longer searched.
_EXCLUSIVE_SIZES = {"percent", "n_features"}
_LIST_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "topologies": expand_ring_sets,
    "descriptors": convert_to_list,
}


def parse_value(text: str) -> Any:
    """Parse a TOML value, in which strings need no quotes."""
    text = text.strip()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.startswith("[") and text.endswith("]"):
            return parse_values(text[1:-1])
        is_bare_decimal = re.fullmatch(r"-?(\.\d+|\d+\.)", text)  # TOML rejects .5 and 5.
        return float(text) if is_bare_decimal else text


def parse_values(text: str) -> list[Any]:
    """Parse values that are separated by commas outside all brackets."""
    parts, nesting_depth = [""], 0
    for character in text:
        nesting_depth += (character in "[{") - (character in "]}")
        if character == "," and not nesting_depth:
            parts.append("")
        else:
            parts[-1] += character
    return [parse_value(part) for part in parts if part.strip()]


def split_pair(pair: str) -> tuple[str, str]:
    key, separator, value = pair.partition("=")
    if not (key.strip() and separator and value.strip()):
        raise RecipeError(f"'{pair}' is not KEY=VALUE. Write it like classifier.C=10.")
    return key.strip(), value


def apply_overrides(recipe: Recipe, settings: Settings) -> Recipe:
    """Return the recipe with each setting applied in order."""
    if not isinstance(settings, Mapping):
        pairs = map(split_pair, [settings] if isinstance(settings, str) else settings)
        settings = {key: parse_value(value) for key, value in pairs}
    for key, value in settings.items():
        table = recipe.table()
        _apply_override(table, _parse_key(key), value)
        recipe = validate_recipe(table)
    return recipe


def _parse_key(key: str) -> list[str]:
    """Return the path from the recipe's root. `a[0]` is `a.0`; a block's key needs no prefix."""
    path = re.sub(r"\[(\d+)\]", r".\1", key).replace('"', "").split(".")
    return ["features", *path] if path[0] in get_field_names(Block) else path


def _apply_override(recipe: Table, path: list[str], value: Any) -> None:
    root_key, *rest = path
    if root_key == "search" and rest:
        recipe["search"][".".join(rest)] = value if isinstance(value, list) else [value]
    elif root_key in LEARNER_KINDS:
        _override_learner(recipe, root_key, rest, value)
    elif root_key == "preprocess" and len(rest) == 1 and not rest[0].isdecimal():
        _replace_preprocessor(recipe["preprocess"], rest[0], value)
    else:
        _set_value(recipe, path, value, parent_key="")


def _replace_preprocessor(steps: list, key: str, value: Any) -> None:
    """Replace the preprocessor named `key` with others, or with "none". Or else set a parameter."""
    names = [step["name"] for step in steps]
    if key in names:
        replacement = [] if value in ("none", None) else convert_to_list(value)
        index = names.index(key)
        steps[index : index + 1] = replacement if isinstance(replacement, list) else [value]
    elif any(key in _get_parameter_names("preprocess", name) for name in names):
        _set_in_list(steps, [key], value, "preprocess")
    else:
        raise RecipeError(
            f"'preprocess' has no plugin or parameter '{key}'. It lists: "
            f"{', '.join(names) or 'nothing'}."
        )


def _override_learner(recipe: Table, kind: str, path: list[str], value: Any) -> None:
    """A parameter that is set is no longer searched, and neither is one that a new plugin lacks."""
    replaces_plugin = path in ([], ["name"])
    if kind == "selector" and replaces_plugin and value in ("none", None):
        recipe.pop(kind, None)
        _restrict_search(recipe, kind, set())
        return
    if kind not in recipe and not replaces_plugin:
        raise RecipeError("It has no selector. Name one first, as in selector=rfe.")
    _set_value(recipe, [kind, *path], value, parent_key="")

    fixed_parameters = set(path[:1])
    if isinstance(value, dict):
        fixed_parameters |= value.keys()
    if fixed_parameters & _EXCLUSIVE_SIZES:
        fixed_parameters |= _EXCLUSIVE_SIZES
    plugin = recipe[kind]
    name = plugin.get("name") if isinstance(plugin, dict) else plugin
    _restrict_search(recipe, kind, _get_parameter_names(kind, name) - fixed_parameters)


def _restrict_search(recipe: Table, kind: str, parameters: set[str]) -> None:
    for key in list(recipe["search"]):
        searched_kind, _, parameter = key.partition(".")
        if searched_kind == kind and parameter not in parameters:
            del recipe["search"][key]


def _get_parameter_names(key: str, plugin_name: object) -> set[str]:
    """Return the parameters of the plugin `plugin_name` under the recipe key `key`."""
    return set(get_registry().get_entry(_PLUGIN_KINDS[key], str(plugin_name)).parameters)


def _set_value(node: Any, path: list[str], value: Any, parent_key: str) -> None:
    """Set `value` at `path` within `node`, which is itself the value of `parent_key`."""
    key, *rest = path
    if isinstance(node, list):
        _set_in_list(node, path, value, parent_key)
    elif not isinstance(node, dict):
        raise RecipeError(
            f"'{parent_key}' is a single value, and has no '{key}'. Set '{parent_key}' itself."
        )
    elif rest:
        _set_value(node.setdefault(key, {}), rest, value, key)
    elif key == "name" and parent_key in _PLUGIN_KINDS:
        # The new plugin keeps the parameters that it has in common with the old one.
        for parameter in node.keys() - _get_parameter_names(parent_key, value) - {"angle"}:
            del node[parameter]
        node["name"] = value
    elif parent_key == "features":
        node.pop(_EXCLUSIVE_SCALES.get(key), None)
        node[key] = _LIST_CONVERTERS[key](value) if key in _LIST_CONVERTERS else value
    else:
        node[key] = value


def _set_in_list(members: list, path: list[str], value: Any, parent_key: str) -> None:
    """An index or a plugin's name selects members. Otherwise all that accept the key change."""
    key, *rest = path
    if key.isdecimal():
        if int(key) >= len(members):
            raise RecipeError(
                f"'{parent_key}' has {len(members)} member(s), indexed from 0, and no index {key}."
            )
        if rest:
            _set_value(members[int(key)], rest, value, parent_key)
        else:
            members[int(key)] = value
        return
    tables = [member for member in members if isinstance(member, dict)]
    named = [table for table in tables if table.get("name") == key]
    if named and rest:
        tables, path = named, rest
    elif parent_key in _PLUGIN_KINDS:
        tables = [t for t in tables if key in _get_parameter_names(parent_key, t["name"])] or tables
    elif parent_key == "features" and rest:
        tables = [block for block in tables if block.get(key)] or tables
    if not tables:
        raise RecipeError(f"'{parent_key}' has no member with a '{key}' to set.")
    for table in tables:
        _set_value(table, path, value, parent_key)
