"""One operator's row in the figure of `inspect`: its ring, codes, histograms and K curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from mammotex.recipes.feature_blocks import FeatureBlock
from mammotex.texture.descriptors import KSpectrum
from mammotex.texture.operator import Operator
from mammotex.texture.region import Region
from mammotex.texture.spatial import k_inhom

MAX_PLANES, MAX_CURVES = 6, 4
RING_WIDTH, PLANE_WIDTH, CHART_WIDTH = 1, 0.9, 1.5  # relative to each other


def draw_operator(block: FeatureBlock, region: Region, name: str, row: SubFigure) -> None:
    """Draw the operator `name` of `block`. K is drawn only if the block has a K-spectrum."""
    operator = block.operators[name]
    radii = [step.plugin.r_max for step in block.descriptors if isinstance(step.plugin, KSpectrum)]
    plane_count, chart_count = min(operator.n_planes, MAX_PLANES), 2 if radii else 1
    reference = getattr(operator.encoding, "reference", "centre")
    row.suptitle(f"{block.title}:{name}, with d = neighbour − {reference}")
    widths = [RING_WIDTH, *[PLANE_WIDTH] * plane_count, *[CHART_WIDTH] * chart_count]
    ring_axes, *panels = row.subplots(1, len(widths), width_ratios=widths)
    _draw_ring(ring_axes, operator)
    _draw_planes(row, panels[:plane_count], region, operator)
    _draw_histograms(panels[plane_count], region, operator)
    if radii:
        _draw_k_curves(panels[-1], region, operator, max(radii))


def _draw_ring(axes: Axes, operator: Operator) -> None:
    axes.plot(*operator.offsets.T, "o-", markersize=4, linewidth=0.5)
    axes.plot(*operator.offsets[0], "o", color="C3")
    axes.plot(0, 0, "k+")
    axes.set(title="Ring (first in red)", xlabel="x, pixels", ylabel="y, pixels")
    axes.set(aspect="equal", adjustable="datalim")


def _draw_planes(row: SubFigure, panels: list[Axes], region: Region, operator: Operator) -> None:
    box = np.ix_(region.mask.any(axis=1), region.mask.any(axis=0))
    planes = region.codes(operator)
    for axes, codes, name in zip(panels, planes, operator.plane_names, strict=False):
        plane = np.ma.array(codes, mask=~region.mask)[box]
        image = axes.imshow(plane, vmin=0, vmax=operator.n_bins - 1, interpolation="nearest")
        axes.set_title(name)
        axes.set_axis_off()
    row.colorbar(image, ax=panels, label="code", shrink=0.8, ticks=MaxNLocator(5, integer=True))


def _draw_histograms(axes: Axes, region: Region, operator: Operator) -> None:
    histograms = region.histogram(operator)[:MAX_PLANES]
    for counts, name in zip(histograms, operator.plane_names, strict=False):
        axes.plot(counts / counts.sum(), drawstyle="steps-mid", linewidth=0.9, label=name)
    axes.set(xlabel="code", ylabel="fraction of the region")
    if operator.n_planes > 1:  # code 0 then dominates the outer planes
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.legend(fontsize=7, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _draw_k_curves(axes: Axes, region: Region, operator: Operator, r_max: int) -> None:
    codes = np.argsort(-region.histogram(operator)[0])[:MAX_CURVES]
    plane = region.codes(operator)[0]
    ranks = np.select([plane == code for code in codes], range(len(codes)), len(codes))
    radii = np.arange(1, r_max + 1)
    for code, curve in zip(codes, k_inhom(ranks, region.mask, len(codes) + 1, r_max), strict=False):
        axes.plot(radii, curve, label=f"code {code}")
    axes.plot(radii, np.pi * radii**2, "k:", label="πr², Poisson")
    title = f"Most frequent codes of {operator.plane_names[0]}"
    axes.set(title=title, xlabel="r, pixels", ylabel="K, pixels²")
    axes.legend(fontsize=7, frameon=True)
