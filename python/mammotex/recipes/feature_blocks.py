"""One `[[features]]` block of a recipe, with its plugins instantiated."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mammotex.errors import MammotexError, PluginError, RecipeError
from mammotex.plugins.registry import PluginEntry, get_registry
from mammotex.plugins.steps import PluginStep, format_plugin_title
from mammotex.preprocess.preprocessor import CheckedPreprocessor
from mammotex.recipes.schema import Block, PluginTable
from mammotex.segmentation.regions import RegionPicker, select_region_mask
from mammotex.segmentation.scaling import Scale
from mammotex.texture.descriptors import Descriptor, compute_features
from mammotex.texture.operator import Operator
from mammotex.texture.region import Region
from mammotex.texture.windows import Windows

MAX_CODES = 1_100_000  # enough for four planes of all patterns of 18 neighbours


class NamedFeatures(NamedTuple):
    """One descriptor's features for one region."""

    names: list[str]
    values: np.ndarray


def format_plugin(table: PluginTable) -> str:
    """Format a plugin and its parameters without commas: `circle(radius=2 points=10)`."""

    def format_value(value: Any) -> str:
        return "/".join(map(format_value, value)) if isinstance(value, list) else str(value)

    parameters = " ".join(f"{k}={format_value(v)}" for k, v in table.items() if k != "name")
    return f"{table['name']}({parameters})" if parameters else table["name"]


class StepFactory:
    """Instantiates the plugins of a recipe, and collects their registry `entries`."""

    def __init__(self) -> None:
        self.entries: dict[PluginEntry, None] = {}

    def create_step(self, kind: str, table: PluginTable) -> PluginStep:
        entry = get_registry().get_entry(kind, table["name"])
        self.entries[entry] = None
        plugin = entry.create({key: value for key, value in table.items() if key != "name"})
        if kind == "preprocessor" and not entry.is_built_in:
            plugin = CheckedPreprocessor(plugin)
        return PluginStep(kind, format_plugin(table), format_plugin_title(entry), plugin)


@dataclass(frozen=True)
class FeatureBlock:
    """Blocks with equal keys have the same region and operators, in any recipe.

    `title`, and the labels of the operators and descriptors, become parts of feature names.
    """

    key: str
    title: str = field(compare=False)
    settings: Block = field(compare=False)
    region: PluginStep = field(compare=False)
    operators: dict[str, Operator] = field(compare=False)
    descriptors: tuple[PluginStep, ...] = field(compare=False)

    @classmethod
    def from_settings(cls, settings: Block, factory: StepFactory) -> Self:
        operators = _create_operators(settings, factory)
        region = factory.create_step("region", settings.region)
        descriptors = [factory.create_step("descriptor", table) for table in settings.descriptors]
        key = json.dumps(asdict(settings) | {"descriptors": None}, sort_keys=True)
        title = _format_title(settings)
        return cls(key, title, settings, region, operators, tuple(dict.fromkeys(descriptors)))

    @property
    def scale(self) -> Scale:
        block = self.settings
        return Scale(block.pixel_mm, block.breast_pixels, block.median, block.resampling)

    def create_windows(self, region: Region) -> Windows | None:
        """Return the block's lattice over `region`, or None if it has no lattice."""
        side, step = self.settings.lattice_mm, self.settings.lattice_step_mm
        return Windows(region, side, step or side) if side else None


def select_region(picker: RegionPicker, block: FeatureBlock, breast: Region) -> Region:
    """Return the part of the rescaled `breast` that `block` describes, with its operators."""
    mask = select_region_mask(picker, breast.masks, breast.pixel_mm)
    return replace(breast, mask=mask, operators=block.operators)


def describe_region(descriptor: Descriptor, block: FeatureBlock, region: Region) -> NamedFeatures:
    """Return a descriptor's features for `region`, or their summary over the block's windows."""
    if windows := block.create_windows(region):
        return NamedFeatures(*windows.summarise_features(descriptor))
    return NamedFeatures(*compute_features(descriptor, region))


def _format_title(block: Block) -> str:
    if block.breast_pixels:
        scale = f"{block.breast_pixels}px"
    else:
        scale = f"{block.pixel_mm:g}mm" if block.pixel_mm else "native"
    parts = [scale, format_plugin(block.region)]
    if block.lattice_mm:
        step = f" step={block.lattice_step_mm:g}mm" if block.lattice_step_mm else ""
        parts.append(f"lattice({block.lattice_mm:g}mm{step})")
    return ":".join(parts)


def _create_operators(block: Block, factory: StepFactory) -> dict[str, Operator]:
    encoding = factory.create_step("encoding", block.encoding)
    mapping = factory.create_step("mapping", block.mapping)
    labels = [encoding.label, mapping.label, *(["bilinear"] * (block.sampling == "bilinear"))]
    operators = {}
    for table in block.topologies:
        parameters = {key: value for key, value in table.items() if key != "angle"}
        topology, angle = factory.create_step("topology", parameters).plugin, table.get("angle", 0)
        try:
            operator = Operator(topology, encoding.plugin, mapping.plugin, angle, block.sampling)
        except MammotexError as error:
            raise PluginError(f"In topology '{table['name']}': {error}") from error
        operators[":".join([format_plugin(table), *labels])] = operator
    code_count = sum(operator.n_planes * operator.n_bins for operator in operators.values())
    if code_count > MAX_CODES:
        raise RecipeError(
            f"A block has {code_count} codes, and the limit is {MAX_CODES}. Use fewer neighbours, "
            "or a mapping with fewer bins."
        )
    return operators
