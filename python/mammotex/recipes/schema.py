"""The keys of a recipe, their implicit values, and their validation.

This uses pydantic-core directly, because pydantic itself adds about a sixth to the time of a
command on one image. docs/performance.md has the measurement.
"""

# ruff: noqa: RUF009  (`_define_key` returns a field with a default factory)

import json
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from importlib.resources import files
from typing import Any

from pydantic_core import ErrorDetails, SchemaValidator, ValidationError, core_schema

from mammotex.errors import PluginError, RecipeError, suggest_choice
from mammotex.imaging.limits import PIXEL_MM_RANGE
from mammotex.learning.outlier_detection import DEFAULT_RANGE_MARGIN
from mammotex.recipes.preprocess import STANDARD_PREPROCESSORS, expand_preprocessors, migrate_tidy

MAX_BLOCKS = MAX_RINGS = MAX_PREPROCESSORS = 64
# The kind of plugin under each key, at the top of a recipe and in a block.
IMAGE_KINDS = {
    "preprocess": "preprocessor",
    "segmenter": "segmenter",
    "dense_tissue": "dense_tissue",
}
LEARNER_KINDS = {"selector": "selector", "classifier": "classifier"}
BLOCK_KINDS = {
    "region": "region",
    "topologies": "topology",
    "encoding": "encoding",
    "mapping": "mapping",
    "descriptors": "descriptor",
}

type PluginLike = str | dict[str, Any]
type PluginTable = dict[str, Any]


def convert_to_plugin_table(plugin: Any) -> PluginTable:
    """Return a plugin's name and parameters as a table that JSON can hold."""
    table = {"name": plugin} if isinstance(plugin, str) else plugin
    if not isinstance(table, dict) or not isinstance(table.get("name"), str):
        raise ValueError("specify a plugin's name, or a table with `name` and its parameters")
    try:
        return json.loads(json.dumps(table, allow_nan=False, default=lambda value: value.tolist()))
    except AttributeError, ValueError:
        raise ValueError("parameters must be finite numbers, text or lists of them") from None


@cache
def load_ring_sets() -> dict[str, list[PluginTable]]:
    """Return the topologies of each named set."""
    tables = tomllib.loads((files("mammotex.recipes") / "rings.toml").read_text("utf-8"))
    return {
        set_name: [
            {key: value if key == "name" else value[index] for key, value in table.items()}
            for index in range(len(table["points"]))
        ]
        for set_name, table in tables.items()
    }


def convert_to_list(plugins: Any) -> Any:
    return [plugins] if isinstance(plugins, str | dict) else plugins


def expand_ring_sets(value: Any) -> Any:
    """Return a list of topologies, with each named set replaced by its members."""
    if not isinstance(topologies := convert_to_list(value), list):
        return value
    ring_sets = load_ring_sets()
    return [r for t in topologies for r in (ring_sets.get(t, [t]) if isinstance(t, str) else [t])]


def flatten_keys(table: Any) -> Any:
    """Convert nested tables to dotted keys. TOML nests `classifier.C` unless it is quoted."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and "name" not in value:
            flat |= {f"{key}.{inner}": leaf for inner, leaf in flatten_keys(value).items()}
        else:
            flat[key] = value
    return flat


def _define_key(implicit: Any, schema: Any, convert: Callable[[Any], Any] | None = None) -> Any:
    """Return a field whose value must match `schema` after `convert`.

    `implicit` is the value of an omitted key. If that is None, None is valid too.
    """
    if convert:
        schema = core_schema.no_info_before_validator_function(convert, schema)
    if implicit is None:
        schema = core_schema.nullable_schema(schema)
    return field(default_factory=lambda: deepcopy(implicit), metadata={"schema": schema})


def _build_table_schema(cls: Any) -> Any:
    """Return the schema of a table that is converted to the dataclass `cls`."""
    keys = {
        key.name: core_schema.typed_dict_field(key.metadata["schema"], required=False)
        for key in fields(cls)
    }
    table = core_schema.typed_dict_schema(keys, extra_behavior="forbid", config={"strict": True})
    return core_schema.no_info_after_validator_function(lambda values: cls(**values), table)


_PLUGIN = core_schema.no_info_plain_validator_function(convert_to_plugin_table)
_TEXT, _WINDOW_MM = core_schema.str_schema(), core_schema.float_schema(gt=0, le=200)


@dataclass(frozen=True)
class Block:
    """The features of one region at one scale.

    The image is resampled to pixels of `pixel_mm`, or so that the breast covers `breast_pixels`.
    With neither, it keeps its resolution. With `lattice_mm`, descriptors run in square windows of
    that side, which start `lattice_step_mm` apart.
    """

    pixel_mm: float | None = _define_key(
        None, core_schema.float_schema(ge=PIXEL_MM_RANGE[0], le=20)
    )
    breast_pixels: int | None = _define_key(None, core_schema.int_schema(ge=1_000, le=4_000_000))
    lattice_mm: float | None = _define_key(None, _WINDOW_MM)
    lattice_step_mm: float | None = _define_key(None, _WINDOW_MM)
    median: bool = _define_key(True, core_schema.bool_schema())
    resampling: str = _define_key("bicubic", core_schema.literal_schema(["bicubic", "area"]))
    region: PluginTable = _define_key({"name": "breast"}, _PLUGIN)
    topologies: list[PluginTable] = _define_key(
        [], core_schema.list_schema(_PLUGIN, max_length=MAX_RINGS), expand_ring_sets
    )
    encoding: PluginTable = _define_key({"name": "lqp"}, _PLUGIN)
    mapping: PluginTable = _define_key({"name": "riu2"}, _PLUGIN)
    sampling: str = _define_key("nearest", core_schema.literal_schema(["nearest", "bilinear"]))
    descriptors: list[PluginTable] = _define_key(
        [{"name": "histogram"}], core_schema.list_schema(_PLUGIN, min_length=1), convert_to_list
    )

    def __post_init__(self) -> None:
        if self.pixel_mm and self.breast_pixels:
            raise ValueError("specify `pixel_mm` or `breast_pixels`, not both")
        if self.lattice_step_mm and not self.lattice_mm:
            raise ValueError("`lattice_step_mm` needs `lattice_mm`")


@dataclass(frozen=True)
class Tuning:
    """The inner folds, on which `search` is evaluated and the range check's limit is set."""

    folds: int = _define_key(5, core_schema.int_schema(ge=2, le=100))
    metric: str = _define_key("brier", core_schema.literal_schema(["brier", "accuracy"]))
    range_margin: float = _define_key(DEFAULT_RANGE_MARGIN, core_schema.float_schema(ge=1, le=1000))


@dataclass(frozen=True)
class Recipe:
    """The plugins for every step. Get one from `load_recipe`, which also checks the plugins.

    Attributes
    ----------
    name, description
        Text for reports and listings.
    preprocess, segmenter, dense_tissue
        The plugins that run on each image, each as a dict of `name` and parameters.
    features
        The feature blocks.
    columns
        Manifest columns, or patterns such as "deep_*", that are appended to the features.
    selector, classifier, search, tuning
        The learners, the parameter values to search, and the inner folds.
    """

    name: str = _define_key("recipe", _TEXT)
    description: str = _define_key("", _TEXT)
    preprocess: list[PluginTable] = _define_key(
        [{"name": name} for name in STANDARD_PREPROCESSORS],
        core_schema.list_schema(_PLUGIN, max_length=MAX_PREPROCESSORS),
        expand_preprocessors,
    )
    segmenter: PluginTable = _define_key({"name": "anatomical"}, _PLUGIN)
    dense_tissue: PluginTable = _define_key({"name": "density-net"}, _PLUGIN)
    features: list[Block] = _define_key(
        [], core_schema.list_schema(_build_table_schema(Block), max_length=MAX_BLOCKS)
    )
    columns: list[str] = _define_key([], core_schema.list_schema(_TEXT), convert_to_list)
    selector: PluginTable | None = _define_key(None, _PLUGIN)
    classifier: PluginTable = _define_key({"name": "svm"}, _PLUGIN)
    search: dict[str, list] = _define_key(
        {}, core_schema.dict_schema(_TEXT, core_schema.list_schema(min_length=1)), flatten_keys
    )
    tuning: Tuning = _define_key(Tuning(), _build_table_schema(Tuning))

    def __post_init__(self) -> None:
        if not (self.features or self.columns):
            raise ValueError("it has no features")

    def table(self) -> dict[str, Any]:
        """Return the recipe as plain data. Plugins have only their specified parameters."""
        return asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})

    def toml(self) -> str:
        """Return `table()` as the text of a recipe file."""
        import tomli_w

        return tomli_w.dumps(self.table())


_VALIDATOR = SchemaValidator(_build_table_schema(Recipe))


def get_field_names(cls: Any) -> list[str]:
    return [key.name for key in fields(cls)]


@contextmanager
def prefix_recipe_errors(recipe_name: object) -> Iterator[None]:
    """Add the recipe's name to the message of a `RecipeError` or `PluginError`."""
    try:
        yield
    except (RecipeError, PluginError) as error:
        raise error.with_prefix(f"Recipe {recipe_name}") from error


def validate_recipe(table: Any) -> Recipe:
    """Convert a table from any release to a `Recipe`, or raise `RecipeError`."""
    try:
        return _VALIDATOR.validate_python(migrate_tidy(table))
    except ValidationError as error:
        # An unknown key is reported first, because a misspelt key also causes other errors.
        details = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise RecipeError(_format_validation_error(details)) from None


def _format_validation_error(details: ErrorDetails) -> str:
    key = ".".join(map(str, details["loc"]))
    if key == "tidy":
        return f"'tidy' cannot be {details['input']!r}: it must be true or false."
    if details["type"] == "extra_forbidden":
        cls = {"features": Block, "tuning": Tuning}.get(str(details["loc"][0]), Recipe)
        hint = suggest_choice(str(details["loc"][-1]), get_field_names(cls))
        return f"Unknown key '{key}'. {hint}"
    if key in ("", "features"):
        return f"It needs 1 to {MAX_BLOCKS} blocks, each headed [[features]] in double brackets."
    cause = details["msg"].removeprefix("Value error, ")
    if key.rpartition(".")[0] == "features":
        return f"In '{key}', {cause}."
    return f"'{key}' cannot be {details['input']!r}: {cause}."
