"""The figure of `inspect`: one preprocessed image at each later step of a recipe."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch

from mammotex.imaging.overlay import LABEL_COLOURS, LABEL_NAMES, draw_overlay
from mammotex.model.explain import Evidence
from mammotex.pipeline import Pipeline
from mammotex.report.figures import use_chart_style
from mammotex.report.operator_inspection import draw_operator
from mammotex.results import Intermediates
from mammotex.segmentation.measurements import measure_breast
from mammotex.segmentation.scaling import Scale, rescale_image
from mammotex.texture.descriptors import Descriptor
from mammotex.texture.region import Region
from mammotex.texture.windows import Windows

WIDTH, IMAGE_ROW_HEIGHT, OPERATOR_ROW_HEIGHT = 15, 3.8, 2.9  # inches
MAX_ROWS = 8  # of operators, and of lattices
MAX_IMAGES_PER_ROW = 6
PREVIEW_SCALE = Scale(breast_pixels=80_000)
# Extreme values at the skin would otherwise span the entire colour scale.
COLOUR_PERCENTILES = (2, 98)
# Most IBSI features are highly correlated, so maps of these dissimilar ones come first.
PREFERRED_MAPS = (
    *("mean", "variance", "skewness", "kurtosis", "range", "median"),
    *("contrast", "correlation", "joint_entropy", "inverse_difference_moment", "cluster_shade"),
    *("short_runs_emphasis", "long_runs_emphasis", "grey_level_non_uniformity", "run_entropy"),
    *("angular_second_moment", "run_percentage", "high_grey_level_run_emphasis"),
)


class _FigureRow(NamedTuple):
    height: float
    draw: Callable[[SubFigure], None]


@use_chart_style
def draw_inspection(
    pipeline: Pipeline, intermediates: Intermediates, evidence: Evidence | None = None
) -> Figure:
    """Draw a row of masks and regions, and rows for a model's classes, operators and lattices."""
    pairs = list(zip(pipeline.blocks, intermediates.regions, strict=True))
    regions = {block.title: region for block, region in pairs}
    rows = [_FigureRow(IMAGE_ROW_HEIGHT, partial(_draw_masks, intermediates, regions))]
    if evidence:
        rows.append(_FigureRow(IMAGE_ROW_HEIGHT, partial(_draw_evidence, intermediates, evidence)))
    operator_rows = [
        _FigureRow(OPERATOR_ROW_HEIGHT, partial(draw_operator, block, region, name))
        for block, region in pairs
        for name in block.operators
    ]
    lattice_rows = [
        _FigureRow(
            IMAGE_ROW_HEIGHT,
            partial(
                _draw_feature_maps, f"{block.title}:{step.label}", region, windows, step.plugin
            ),
        )
        for block, region in pairs
        if (windows := block.create_windows(region))
        for step in block.descriptors
    ]
    rows += operator_rows[:MAX_ROWS] + lattice_rows[:MAX_ROWS]
    heights = [row.height for row in rows]
    figure = Figure((WIDTH, sum(heights)), layout="constrained")
    if omitted_count := len(operator_rows[MAX_ROWS:]) + len(lattice_rows[MAX_ROWS:]):
        figure.supxlabel(f"{omitted_count} more operators or lattices are not drawn.")
    subfigures = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    for subfigure, row in zip(subfigures, rows, strict=True):
        row.draw(subfigure)
    return figure


def _draw_masks(intermediates: Intermediates, regions: dict[str, Region], row: SubFigure) -> None:
    titled_regions = list(regions.items())[:MAX_IMAGES_PER_ROW]
    mask_axes, *region_axes = row.subplots(1, 1 + len(titled_regions), squeeze=False)[0]
    density = measure_breast(intermediates.mammogram, intermediates.masks).percent_density
    mask_axes.imshow(draw_overlay(*_render_body(intermediates)))
    mask_axes.set_title(f"Masks: {density:.0f}% dense")
    mask_axes.set_axis_off()
    handles = [
        Patch(color=tuple(np.divide(LABEL_COLOURS[code], 255)), label=name)
        for code, name in LABEL_NAMES.items()
    ]
    mask_axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))
    for axes, (title, region) in zip(region_axes, titled_regions, strict=True):
        _draw_tissue(axes, region)
        axes.contour(np.pad(region.mask, (0, 1)), [0.5], colors="C2", linewidths=1)
        axes.set(title=f"Region {title}", xlabel="column, pixels", ylabel="row, pixels")
        axes.set_axis_on()


def _render_body(intermediates: Intermediates) -> tuple[np.ndarray, np.ndarray]:
    """Return the body in 8 bits, and its label map. The background could show a patient's name."""
    region = rescale_image(PREVIEW_SCALE, intermediates.mammogram, intermediates.masks)
    body = region.image * (region.masks.breast | region.masks.pectoral)
    return (body * (255 / max(body.max(), 1))).astype(np.uint8), region.masks.to_label_map()


def _draw_tissue(axes: Axes, region: Region) -> None:
    axes.imshow(region.image * (region.masks.breast | region.masks.pectoral), cmap="gray")
    axes.set_axis_off()


def _draw_evidence(intermediates: Intermediates, evidence: Evidence, row: SubFigure) -> None:
    title = f"Class {evidence.classes[evidence.probabilities.argmax()]}"
    if evidence.is_outlier:
        title = "No class: the image is outside the model's range"
    row.suptitle(f"{title}. Red tiles favour a class more than the rest of the breast; blue, less")
    body = _render_body(intermediates)[0]
    limit = np.nan_to_num(np.abs(evidence.support)).max() or 1
    panels = row.subplots(1, len(evidence.classes))
    for axes, name, probability, support in zip(
        panels, evidence.classes, evidence.probabilities, evidence.support.T, strict=True
    ):
        heatmap = axes.imshow(
            np.where(evidence.tiles >= 0, support[evidence.tiles], np.nan),
            "RdBu_r",
            vmin=-limit,
            vmax=limit,
            alpha=0.6,
            extent=axes.imshow(body, cmap="gray").get_extent(),
            interpolation="nearest",
        )
        axes.set_title(f"Class {name}: {probability:.0%}")
        axes.set_axis_off()
    row.colorbar(heatmap, ax=panels, label="log-odds lost without the tile", shrink=0.8)


def _draw_feature_maps(
    title: str, region: Region, windows: Windows, descriptor: Descriptor, row: SubFigure
) -> None:
    names, values = windows.describe(descriptor)
    order = sorted(range(len(names)), key=lambda index: names[index] not in PREFERRED_MAPS)
    if not set(names) & set(PREFERRED_MAPS):
        order = np.argsort(-values.std(axis=0), kind="stable").tolist()  # by descending variance
    indices = order[:MAX_IMAGES_PER_ROW]
    row.suptitle(f"{title}: {len(indices)} of {len(names)} features, in {len(values)} windows")
    # Each window is drawn as a square of one step around its centre.
    side, step = windows.lattice.window, windows.lattice.step
    top, left = (
        windows.corners[0] - np.argwhere(windows.is_included)[0] * step + (side - step - 1) / 2
    )
    height, width = np.multiply(windows.is_included.shape, step)
    extent = left, left + width, top + height, top
    for axes, index in zip(row.subplots(1, len(indices), squeeze=False)[0], indices, strict=True):
        grid = np.full(windows.is_included.shape, np.nan)
        grid[windows.is_included] = values[:, index]
        low, high = np.percentile(values[:, index], COLOUR_PERCENTILES)
        heatmap = axes.imshow(
            grid, vmin=low, vmax=high, extent=extent, interpolation="nearest", zorder=1
        )
        _draw_tissue(axes, region)
        axes.set_title(str(names[index]).replace(":", ":\n", 1), fontsize=8)
        row.colorbar(heatmap, ax=axes, shrink=0.7, extend="both")
