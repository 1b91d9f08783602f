"""The work on one image: read, preprocess, segment, dense tissue, regions, features.

`Pipeline.run` lists the steps. The cache, previews, timeouts and workers wrap it, in `batch/`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash

from mammotex import runtime
from mammotex.errors import (
    ImageError,
    MammotexError,
    PluginError,
    RecipeError,
    Unsuitable,
    describe_error,
)
from mammotex.imaging.fingerprint import compute_fingerprint
from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import DENSE
from mammotex.imaging.phantoms import get_probe_image
from mammotex.io.readers import MammogramReader
from mammotex.io.source import ImageSource, read_image
from mammotex.plugins.registry import PluginEntry
from mammotex.plugins.steps import PluginStep, StepRunner
from mammotex.preprocess.preprocessor import apply_preprocessor
from mammotex.recipes.feature_blocks import (
    FeatureBlock,
    NamedFeatures,
    StepFactory,
    describe_region,
    select_region,
)
from mammotex.recipes.schema import Recipe, prefix_recipe_errors
from mammotex.results import NO_FEATURES, Intermediates, PipelineResult
from mammotex.segmentation.dense_tissue import add_dense_tissue
from mammotex.segmentation.measurements import get_pixel_size_status, measure_breast
from mammotex.segmentation.scaling import rescale_image
from mammotex.segmentation.segmenter import segment_image
from mammotex.texture.region import Region

ENLARGED_FLAG = "enlarged"
# Detectors' pixel sizes differ by a few percent, so upsampling up to this factor is not flagged.
_MAX_UPSAMPLING = 1.1


class FeatureColumns(NamedTuple):
    """For each feature: its name, its descriptor's index, whether it is spatial, and its value for
    the probe image. `signature` is a hash of the names that the descriptors returned."""

    names: list[str]
    sources: np.ndarray
    spatial: np.ndarray
    probe: np.ndarray
    signature: str


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A recipe's image steps, instantiated. `entries` are the plugins that it uses."""

    name: str
    preprocessors: tuple[PluginStep, ...]
    segmenter: PluginStep
    dense_tissue: PluginStep
    blocks: tuple[FeatureBlock, ...]
    entries: tuple[PluginEntry, ...]

    def run(self, source: ImageSource, run_step: StepRunner) -> PipelineResult:
        """Process one image. Raise `Unsuitable` if it is skipped, and `ImageError` if it fails."""
        mammogram = run_step(read_image, source, source.choose_step(self.min_side))
        for preprocessor in self.preprocessors:
            mammogram = run_step(apply_preprocessor, preprocessor, mammogram)
        masks = run_step(segment_image, self.segmenter, mammogram)
        masks = run_step(add_dense_tissue, self.dense_tissue, mammogram, masks)
        regions = []
        for block in self.blocks:
            breast = run_step(rescale_image, block.scale, mammogram, masks)
            regions.append(run_step(select_region, block.region, block, breast))
        features = self.describe_regions(mammogram, regions, run_step)
        return _build_result(Intermediates(mammogram, masks, regions, features), run_step)

    def describe_regions(
        self, mammogram: Mammogram, regions: list[Region], run_step: StepRunner
    ) -> list[NamedFeatures]:
        """Return the features of each descriptor of each block. `regions` has one per block."""
        return [
            run_step(describe_region, descriptor, block, region)
            for block, region in zip(self.blocks, regions, strict=True)
            for descriptor in block.descriptors
        ]

    @classmethod
    def from_recipe(cls, recipe: Recipe, with_features: bool = True) -> Self:
        """Instantiate the recipe's plugins. Without features, the pipeline only measures."""
        factory, blocks = StepFactory(), recipe.features if with_features else []
        with prefix_recipe_errors(recipe.name):
            return cls(
                recipe.name,
                tuple(factory.create_step("preprocessor", table) for table in recipe.preprocess),
                factory.create_step("segmenter", recipe.segmenter),
                factory.create_step("dense_tissue", recipe.dense_tissue),
                tuple(FeatureBlock.from_settings(block, factory) for block in blocks),
                tuple(factory.entries),
            )

    @property
    def segmentation_steps(self) -> tuple[PluginStep, ...]:
        """The steps that determine the masks."""
        return *self.preprocessors, self.segmenter, self.dense_tissue

    @property
    def key(self) -> str:
        """Pipelines with equal keys give equal results."""
        blocks = [(block.key, [step.label for step in block.descriptors]) for block in self.blocks]
        return repr([type(self).__name__, [step.label for step in self.segmentation_steps], blocks])

    @cached_property
    def min_side(self) -> int | None:
        """The length of the longer side that an image may be decoded to, or None for all pixels.

        Reduced decoding needs a `least_side` on every segmentation step, and `breast_pixels` in
        every block. So a plugin that does not opt in always gets every pixel.
        """
        sides = [getattr(step.plugin, "least_side", 0) for step in self.segmentation_steps]
        is_reducible = all(sides) and all(block.settings.breast_pixels for block in self.blocks)
        return max(sides) if is_reducible else None

    @cached_property
    def columns(self) -> FeatureColumns:
        """The features' names, from a run on the probe image, which also tests the plugins."""
        features = self._run_on_probe()
        names: list[str] = []
        sources, spatial = [], []
        for index, ((prefix, descriptor), (own_names, _)) in enumerate(
            zip(self._list_descriptors(), features, strict=True)
        ):
            names += [f"{prefix}:{name}" for name in own_names]
            sources += [index] * len(own_names)
            spatial += [getattr(descriptor, "spatial", False)] * len(own_names)
        return FeatureColumns(
            names,
            np.array(sources, int),
            np.array(spatial, bool),
            concatenate_features(features),
            hash_feature_names(features),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave out `columns`, which can be large, and which workers do not need."""
        return {key: value for key, value in vars(self).items() if key != "columns"}

    def _list_descriptors(self) -> list[tuple[str, object]]:
        """Return the name prefix and the descriptor for each result of `describe_regions`."""
        return [
            (f"{index}:{block.title}:{descriptor.label}", descriptor.plugin)
            for index, block in enumerate(self.blocks)
            for descriptor in block.descriptors
        ]

    def _run_on_probe(self) -> list[NamedFeatures]:
        try:
            # One thread, because a process that has started others cannot fork its workers.
            with runtime.kernels(threads=1):
                result = self.run(ImageSource(MammogramReader(get_probe_image())), _ProbeRunner())
        except Exception as error:
            message = f"Recipe {self.name} fails on a generated test image: {describe_error(error)}"
            # The remedy in an ImageError is for a user's image, and other errors have none.
            if isinstance(error, ImageError) or not isinstance(error, MammotexError):
                plugins = [f"{e.kind} '{e.name}'" for e in self.entries if not e.is_built_in]
                message += f" Check its {', '.join(plugins) or 'settings'}."
            error_type = PluginError if isinstance(error, PluginError) else RecipeError
            raise error_type(message) from error
        return result.get_intermediates().features


class _ProbeRunner(StepRunner):
    """A preprocessor may reject the probe image, as one that accepts only CC views does."""

    def __call__[T](self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return super().__call__(function, *arguments)
        except Unsuitable:
            if function is apply_preprocessor:
                return arguments[-1]
            raise


def concatenate_features(features: list[NamedFeatures]) -> np.ndarray:
    return np.concatenate([NO_FEATURES, *(values for _, values in features)])


def hash_feature_names(features: list[NamedFeatures]) -> str:
    text = "\0".join(str(name) for names, _ in features for name in names)
    return xxhash.xxh3_64_hexdigest(text.encode())


def _build_result(intermediates: Intermediates, run_step: StepRunner) -> PipelineResult:
    mammogram, masks, regions, features = intermediates
    # Widths are compared, because `pixel_mm` is a pixel's width whatever its aspect.
    max_width = _MAX_UPSAMPLING * mammogram.pixels.shape[1]
    is_enlarged = any(region.image.shape[1] > max_width for region in regions)
    return PipelineResult(
        status=get_pixel_size_status(mammogram, masks),
        flags=(*masks.flags, ENLARGED_FLAG) if is_enlarged else masks.flags,
        measurements=measure_breast(mammogram, masks),
        features=concatenate_features(features),
        pixel_digest=mammogram.pixel_digest,
        fingerprint=run_step(compute_fingerprint, mammogram, masks),
        mask_source=_get_mask_source(mammogram),
        bit_depth=mammogram.bit_depth,
        seconds=run_step.seconds,
        intermediates=intermediates,
    )


def _get_mask_source(mammogram: Mammogram) -> str:
    if mammogram.supplied_labels is None:
        return "estimated"
    return "supplied" if (mammogram.supplied_labels == DENSE).any() else "supplied-outline"
