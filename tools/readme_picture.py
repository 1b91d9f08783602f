"""Draws the README's figure from phantoms: python -m tools.readme_picture"""

from pathlib import Path

import cv2
import numpy as np

import mammotex
from mammotex.imaging.overlay import draw_overlay

OUTPUT_PATH = Path(__file__).parents[1] / "docs/phantoms.png"
DENSITIES = 0.03, 0.2, 0.45, 0.85


def draw_panel(density: float, seed: int) -> np.ndarray:
    phantom = mammotex.phantom(density, seed, "MLO" if seed % 2 else "CC", pixel_mm=0.7)
    finding = mammotex.analyse(phantom)
    panel = draw_overlay(phantom.pixels.astype(np.uint8), np.asarray(finding.labels))
    panel = np.pad(panel, ((0, 28), (4, 4), (0, 0)))
    caption = f"Class {finding.predicted}, {finding.percent_density:.0f}% dense"
    cv2.putText(panel, caption, (8, len(panel) - 9), 0, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return panel


if __name__ == "__main__":
    panels = [draw_panel(density, seed) for seed, density in enumerate(DENSITIES)]
    cv2.imwrite(str(OUTPUT_PATH), np.hstack(panels)[..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 9])
