"""Whole pictures for the outline network: a breast in a random frame, with a film's clutter."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from mammotex.imaging.resampling import resize_by_area
from mammotex.networks.outline import SHAPE
from tools.networks.processing import processed, smooth_noise
from tools.networks.samples import Sample

HEIGHT, WIDTH = SHAPE


class Staged(NamedTuple):
    """Grey levels from 0 to 1, and each pixel's share of body and of muscle, all at `SHAPE`."""

    picture: np.ndarray
    body: np.ndarray
    muscle: np.ndarray


def reduced(sample: Sample) -> Staged:
    masks, picture = sample.masks, sample.picture - sample.picture.min()
    layers = picture / picture.max(), masks.breast | masks.pectoral, masks.pectoral
    shape = round(1.15 * HEIGHT), round(1.15 * WIDTH)
    return Staged(*(resize_by_area(layer.astype(np.float32), shape) for layer in layers))


def framed(source: Staged, random: Generator) -> Staged:
    """As it is, cut close to the body, or small in a large frame. It is never upside down."""
    left, top, right, bottom = 0.0, 0.0, *map(float, source.body.shape[::-1])
    if random.random() < 0.55:
        left, top, across, down = cv2.boundingRect((source.body > 0.5).view(np.uint8))
        right, bottom = left + across, top + down
    width, height = right - left, bottom - top
    if random.random() < 0.5:
        right += width * random.uniform(0, 1.6)
        bottom += height * random.uniform(0, 0.35)
        if source.body[0].sum() < 2:
            top -= height * random.uniform(0, 0.35)
    elif random.random() < 0.25:  # a breast that overflows the detector
        right -= width * random.uniform(0, 0.25)
        top += height * random.uniform(0, 0.15)
        bottom -= height * random.uniform(0, 0.15)
    right, top, bottom = np.array([right, top, bottom]) + random.normal(0, 3, 3)
    left += random.uniform(0, 0.06) * width
    if random.random() < 0.2:  # a margin beyond the chest wall
        left -= random.uniform(0, 0.15) * (right - left)
    warp = np.array([[(right - left) / WIDTH, 0, left], [0, (bottom - top) / HEIGHT, top]])
    warp[1, 0] = random.normal(0, 0.07)
    warp[0, 1] = random.normal(0, 0.02)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    air = float(np.median(source.picture[:, -3:]))
    return Staged(
        *(
            cv2.warpAffine(layer, warp, (WIDTH, HEIGHT), flags=flags, borderValue=(ground,))
            for layer, ground in zip(source, (air, 0, 0), strict=True)
        )
    )


def reprocessed(staged: Staged, random: Generator) -> Staged:
    """The tissue as another unit shows it: fading toward the skin, or ending in a step."""
    inside = staged.body > 0.5
    if inside.sum() < 100 or random.random() < 0.4:
        return staged
    tissue = staged.picture / max(staged.picture[inside].max(), 1e-3)
    if random.random() < 0.5:
        tissue = processed(staged.picture, inside, random)
    floor = random.uniform(0.03, 0.7) * random.random()
    tissue = floor + (1 - floor) * tissue.clip(0, 1)
    if random.random() < 0.55:
        walled = inside.view(np.uint8).copy()
        walled[:, : np.argmax(inside.any(axis=0))] = 1
        depth = cv2.distanceTransform(walled, cv2.DIST_L2, 3)
        tissue *= 0.03 + 0.97 * np.tanh(depth / random.uniform(2, 14)) ** random.uniform(0.7, 1.6)
    # What lies outside the body's mask, such as the fold of the abdomen, stays in view.
    outside = staged.picture * (cv2.dilate(staged.body, np.ones((3, 3))) < 0.05)
    return staged._replace(picture=(tissue * staged.body + outside).astype(np.float32))


def cluttered(picture: np.ndarray, body: np.ndarray, random: Generator) -> np.ndarray:
    """With labels, tape, bright edges and fog, and a tone curve over the whole."""
    picture = picture.copy()
    air = cv2.dilate(body, np.ones((5, 5))) < 0.05
    for _ in range(random.integers(3)):
        picture = np.maximum(picture, _label(random) * air)
    if random.random() < 0.15:
        _whiten_margins(picture, air, random)
    if random.random() < 0.25:
        picture += _tape(random) * (1 - 0.7 * picture.clip(0, 1))
    if random.random() < 0.3:
        for _ in range(random.integers(1, 4)):
            edge = np.rot90(picture, int(random.integers(4)))
            start = random.integers(4) * (random.random() < 0.3)
            edge[start : start + random.integers(1, 6)] = random.uniform(0.4, 1.2)
    if random.random() < 0.4:
        fog = random.uniform(0, 0.06) * (
            1 + 0.5 * smooth_noise(SHAPE, int(random.integers(2, 6)), random)
        )
        picture += fog + random.uniform(0, 0.008) * random.standard_normal(SHAPE, np.float32)
        reach = np.flatnonzero(~air.all(axis=0)).max(initial=0)
        if random.random() < 0.4:  # the film ends within the frame
            picture[:, random.integers(reach + 1, WIDTH + 1) :] = 0
    return toned(picture, random)


def _whiten_margins(picture: np.ndarray, air: np.ndarray, random: Generator) -> None:
    """Unexposed film, or the scanner's bare bed, anywhere beyond the body."""
    white = random.uniform(0.7, 1.3)
    for turns in np.flatnonzero(random.random(4) < (0.3, 0.8, 0.4, 0.3)).tolist():
        turned = np.rot90(picture, turns)
        room = np.argmin(np.rot90(air, turns).all(axis=1))
        end = round(room * random.uniform(0.3, 1))
        turned[random.integers(end // 2 + 1) * (random.random() < 0.3) : end] = white


def _label(random: Generator) -> np.ndarray:
    drawn = np.zeros(SHAPE, np.uint8)
    x, y = int(random.integers(WIDTH // 3, WIDTH)), int(random.integers(HEIGHT))
    if random.random() < 0.6:
        size = random.integers(6, 35), random.integers(5, 35)
        corners = cv2.boxPoints(((x, y), tuple(map(float, size)), random.normal(0, 10)))
        cv2.fillPoly(drawn, [corners.astype(np.int32)], (int(random.integers(60, 256)),))
    text = "".join(random.choice(list("LRMOC 0123"), random.integers(1, 5)))
    ink = int(random.choice([0, 255, 255]))
    cv2.putText(drawn, text, (x - 10, y + 3), 0, random.uniform(0.2, 0.6), (ink,), 1, cv2.LINE_AA)
    return drawn / np.float32(255)


def _tape(random: Generator) -> np.ndarray:
    drawn = np.zeros(SHAPE, np.float32)
    y = random.choice([random.integers(14), HEIGHT - random.integers(14), random.integers(HEIGHT)])
    ends = (
        (int(random.integers(-40, 40)), int(y)),
        (int(random.integers(60, 160)), int(y + random.normal(0, 4))),
    )
    cv2.line(drawn, *ends, (random.uniform(0.05, 0.6),), int(random.integers(1, 14)))
    return drawn


def toned(picture: np.ndarray, random: Generator) -> np.ndarray:
    picture = picture.clip(0) / max(picture.max(), 1e-3)
    picture = (picture ** np.float32(np.exp(random.normal(0, 0.25)))).astype(np.float32)
    if random.random() < 0.2:
        picture = (picture * random.uniform(1, 1.5) - random.uniform(0, 0.05)).clip(0, 1)
    choice = random.random()
    if choice > 0.25:
        return picture
    shown = (picture * 255).astype(np.uint8)
    if choice < 0.12:
        return cv2.equalizeHist(shown) / np.float32(255)
    tiles = tuple(random.integers(4, 9, 2).tolist())
    return cv2.createCLAHE(random.uniform(1, 4), tiles).apply(shown) / np.float32(255)
