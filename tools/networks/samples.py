"""The training pictures, with first masks made by rules.

Only the DDSM films have drawn masks (Tiryaki and Kaplanoğlu, IRBM 2022). The others are
model-labelled: the rules below err now and then, and a network learns what they mostly agree on.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mammotex.imaging.mammogram import Mammogram
from mammotex.imaging.masks import DENSE, PECTORAL, Masks
from mammotex.imaging.morphology import fill_holes, keep_largest_component, make_disc
from mammotex.imaging.phantoms import phantom
from mammotex.io.loading import read_mammogram
from mammotex.preprocess.crop import CropBorders
from mammotex.preprocess.orientation import FlipChestWallLeft
from mammotex.segmentation.classic import outline
from mammotex.segmentation.classic.pectoral import find_muscle
from tools.held_out import list_reference_films, read_manifest_rows, read_reference_labels

MANIFESTS = {
    "rsna": "rsna/manifest.csv",
    "rsna-unlabelled": "rsna/unlabelled.csv",
    "cbis": "cbis/manifest.csv",
}
RANKS = {"A": 0, "B": 1, "C": 2, "D": 3, "1": 0, "2": 1, "3": 2, "4": 3}
NO_RANK = -1
# Below this evidence of an edge, the rule's muscle is too often wrong to learn from.
SURE_MUSCLE = 0.25
# How far above a digital background tissue begins: past JPEG's ringing, and short of dark fat.
ABOVE_AIR = 3


@dataclass
class Sample:
    """A thumbnail in the standard frame. Only drawn masks have `dense`."""

    path: Path
    source: str
    woman: str
    machine: str
    is_oblique: bool
    rank: int
    picture: np.ndarray
    masks: Masks
    is_muscle_sure: bool = True


def training_samples(data: Path) -> list[Sample]:
    samples = [_drawn(film) for film in list_reference_films(data / "ddsm-masks", held_out=False)]
    for source, manifest in MANIFESTS.items():
        for row in read_manifest_rows(data / manifest, held_out=False):
            samples.append(_ruled(read_mammogram(row["path"]), row, source))
    return [sample for sample in samples if sample.masks.breast.mean() > 0.03]


def phantom_samples(count: int = 120) -> list[Sample]:
    """Demonstrations, tests and model probes use phantoms, so triage must let them through."""
    samples = []
    for seed, density in enumerate(np.random.default_rng(0).random(count), start=10_000):
        view = "MLO" if seed % 2 else "CC"
        row = {"path": "", "patient_id": str(seed), "view": view, "label": ""}
        samples.append(_ruled(phantom(density, seed, view), row, "phantom"))
    return samples


def _crop_and_flip(mammogram: Mammogram) -> Mammogram:
    return FlipChestWallLeft().process_image(CropBorders().process_image(mammogram))


def _drawn(film: Path) -> Sample:
    mammogram = _crop_and_flip(read_mammogram(film))
    labels, picture = mammogram.transform.apply(read_reference_labels(film)), mammogram.thumbnail
    muscle = labels == PECTORAL
    masks = Masks((labels > 0) & ~muscle, muscle, labels == DENSE).resize(picture.shape)
    return Sample(film, "drawn", film.stem, "", True, NO_RANK, picture, masks)


def _ruled(mammogram: Mammogram, row: dict[str, str], source: str) -> Sample:
    mammogram = _crop_and_flip(mammogram)
    picture, is_oblique = mammogram.thumbnail, row["view"] == "MLO"
    body = outline.find_body(mammogram.thumbnail)
    if source != "cbis":
        body = _digital_body(picture, body)
    muscle, is_sure = np.zeros_like(body), True
    if is_oblique and body.any():
        wall = np.argmax(body.any(axis=0))
        found = find_muscle(picture[:, wall:], np.ascontiguousarray(body[:, wall:]))
        muscle[:, wall:], is_sure = found.mask, found.evidence > SURE_MUSCLE
    return Sample(
        Path(row["path"]),
        source,
        row["patient_id"],
        row.get("machine", ""),
        is_oblique,
        RANKS.get(row["label"], NO_RANK),
        picture,
        Masks(keep_largest_component(body & ~muscle), muscle),
        is_sure,
    )


def _digital_body(picture: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """On an even background, the body is all that the skin encloses, however dark its fat is."""
    side = max(picture.shape)
    far = cv2.distanceTransform((~rough).view(np.uint8), cv2.DIST_L2, 3) > 0.04 * side
    air = picture.min()
    if far.any() and np.percentile(picture[far], 25) > air + 1:
        air, uneven = np.percentile(picture[far], [60, 80])
        if uneven > air + 2 * ABOVE_AIR:
            return rough
    lit = picture > air + ABOVE_AIR
    lit &= picture - air > 0.15 * (cv2.dilate(picture, make_disc(1)) - air)
    closed = cv2.morphologyEx((lit | rough).view(np.uint8), cv2.MORPH_CLOSE, make_disc(3))
    # The top, the bottom and the chest wall enclose tissue too.
    walled = np.pad(closed, ((0, 0), (1, 0)), constant_values=1)
    body = keep_largest_component(
        outline.open_mask(fill_holes(walled)[:, 1:], make_disc(0.02 * side)), rough
    )
    body = outline.remove_abdominal_fold(body, side)
    return cv2.GaussianBlur(body.astype(np.float32), (0, 0), 0.005 * side) > 0.5
