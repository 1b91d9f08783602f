"""Overlay images: a breast with its masks drawn on it."""

import cv2
import numpy as np

from mammotex.imaging.masks import DENSE, FAT, PECTORAL

# From Okabe and Ito's palette, which colour-blind readers can distinguish.
LABEL_COLOURS = {DENSE: (230, 159, 0), PECTORAL: (204, 121, 167), FAT: (86, 180, 233)}
LABEL_NAMES = {FAT: "breast", DENSE: "dense tissue", PECTORAL: "pectoral muscle"}
_OPACITY = 0.3  # the fill is visible, and so is the tissue beneath it
_LINE_WIDTH = 2


def draw_overlay(image: np.ndarray, label_map: np.ndarray) -> np.ndarray:
    """Return the uint8 `image` in RGB, with dense tissue filled and the other labels outlined."""
    overlay = cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    dense = label_map == DENSE
    overlay[dense] = (1 - _OPACITY) * overlay[dense] + _OPACITY * np.array(LABEL_COLOURS[DENSE])
    masks = {DENSE: dense, PECTORAL: label_map == PECTORAL, FAT: dense | (label_map == FAT)}
    for label, mask in masks.items():
        contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        line_width = 1 if label == DENSE else _LINE_WIDTH
        cv2.drawContours(overlay, contours, -1, LABEL_COLOURS[label], line_width)
    return overlay
