"""The figure of one analysed image."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mammotex.imaging.overlay import LABEL_COLOURS, LABEL_NAMES

_PANEL_INCHES = 3.2, 4.8
_CHARACTERS_PER_PANEL = 36


def draw_image_result(
    title: str, reason: str, images: Sequence[np.ndarray], probabilities: Mapping[str, float]
) -> Figure:
    """Draw `images`, of which the last shows the masks, then `probabilities` or else `reason`."""
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * (len(images) + 1), height), layout="constrained")
    figure.suptitle(title[:1].upper() + title[1:], parse_math=False)
    *image_axes, result_axes = figure.subplots(1, len(images) + 1, squeeze=False)[0]
    for axes, image in zip(image_axes, images, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_axis_off()
    if images:
        handles = [
            Patch(color="#" + bytes(LABEL_COLOURS[c]).hex(), label=name)
            for c, name in LABEL_NAMES.items()
        ]
        figure.legend(handles=handles, loc="outside lower left", ncols=len(handles), frameon=False)
    if probabilities:
        bars = result_axes.bar(range(len(probabilities)), list(probabilities.values()))
        result_axes.bar_label(bars, fmt="%.2f")
        result_axes.set_xticks(range(len(probabilities)), list(probabilities), parse_math=False)
        result_axes.set(xlabel="Class", ylabel="Probability", ylim=(0, 1.05))
    else:
        text = textwrap.fill(reason, _CHARACTERS_PER_PANEL)
        result_axes.text(0.5, 0.5, text, ha="center", va="center", parse_math=False)
        result_axes.set_axis_off()
    return figure
