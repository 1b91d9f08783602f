"""Generated pictures that must get no class: implants, several breasts, and other things."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from mammotex.imaging.resampling import resize_by_area
from mammotex.networks.outline import SHAPE
from tools.networks.processing import smooth_noise
from tools.networks.staging import HEIGHT, WIDTH, Staged

# Pictures that come with scikit-image. Its retina and coffee cup are left for tests.
PHOTOGRAPHS = [
    "astronaut",
    "brick",
    "camera",
    "cat",
    "cell",
    "checkerboard",
    "clock",
    "coins",
    "grass",
    "gravel",
    "hubble_deep_field",
    "immunohistochemistry",
    "moon",
    "page",
    "rocket",
    "shepp_logan_phantom",
    "text",
]
LEAST_IMPLANT_SHARE = 0.09
_ROWS, _COLUMNS = np.indices(SHAPE, np.float32)


def _radii(x: float, y: float, width: float, height: float, lean: float = 0) -> np.ndarray:
    """1 on an ellipse, and 0 at its centre."""
    return np.hypot((_COLUMNS - x + lean * (_ROWS - y)) / width, (_ROWS - y) / height)


def with_implant(staged: Staged, random: Generator) -> Staged | None:
    """Silicone is opaque and saline is a translucent dome. None if it would hardly show."""
    breast = staged.body - staged.muscle > 0.5
    if breast.sum() < 300:
        return None
    rows, columns = np.nonzero(breast)
    wall, reach = columns.min(), np.ptp(columns)
    front = reach * random.uniform(0.3, 0.9)
    width = front * random.uniform(0.5, 1.5)
    centre = np.median(rows[columns > wall + 0.6 * reach]) + random.normal(-3, 4)
    radii = _radii(
        wall + front - width,
        centre,
        width,
        rows.std() * random.uniform(1.0, 2.1),
        random.normal(0, 0.12),
    )
    radii *= 1 + random.uniform(0, 0.04) * smooth_noise(SHAPE, 5, random)
    room = cv2.erode(staged.body, np.ones((5, 5))) > 0.5
    shape = (radii < 1) & room
    is_opaque = random.random() < 0.55
    if is_opaque and random.random() < 0.3:  # it fills the breast but for a layer of tissue
        walled = breast | (wall + 1 > _COLUMNS) & breast.any(axis=1, keepdims=True)
        rounded = cv2.GaussianBlur(
            walled.astype(np.float32), (0, 0), reach * random.uniform(0.1, 0.25) + 1
        )
        shape = (rounded > random.uniform(0.75, 0.93)) & room
    elif shape.sum() < 0.8 * (radii[:, wall:] < 1).sum():
        return None
    if shape.sum() < LEAST_IMPLANT_SHARE * breast.sum():
        return None
    tissue = staged.picture / staged.picture[breast].max() * random.uniform(0.35, 0.95)
    dome = np.sqrt((1 - radii**2).clip(0))
    if is_opaque:
        inside = 1 - random.uniform(0, 0.15) * (1 - dome)
    else:
        faint = cv2.GaussianBlur(tissue, (0, 0), 4)
        inside = faint + random.uniform(0.1, 0.7) * (tissue - faint) + random.uniform(0.15, 0.45)
        inside += random.uniform(0.1, 0.5) * dome
    cover = cv2.GaussianBlur(shape.astype(np.float32), (0, 0), 0.6)
    # Edge enhancement leaves a dark halo around anything so bright.
    halo = cv2.GaussianBlur(cover, (0, 0), random.uniform(1, 4)) * random.uniform(-1, 1.8)
    tissue = tissue * (1 - halo.clip(0, 1))
    return staged._replace(picture=(tissue + cover * (inside - tissue)).astype(np.float32))


def several_breasts(breast: Callable[[], np.ndarray], random: Generator) -> np.ndarray:
    """Two views side by side, facing any way; or two or four in a column."""

    def row() -> np.ndarray:
        first = breast()
        second = first if random.random() < 0.3 else breast()
        signs = [(1, -1), (-1, 1), (1, 1), (-1, -1)][random.choice(4, p=[0.4, 0.4, 0.1, 0.1])]
        return np.hstack([first[:, :: signs[0]], second[:, :: signs[1]]])

    choice = random.random()
    if choice < 0.8:
        return resize_by_area(row(), SHAPE)
    return resize_by_area(
        np.vstack([row(), row()] if choice < 0.9 else [breast(), breast()]), SHAPE
    )


@cache
def _photograph(name: str) -> np.ndarray:
    import skimage.data

    picture = np.atleast_3d(getattr(skimage.data, name)()).astype(np.float32)[..., :3].mean(axis=2)
    return resize_by_area(picture / picture.max(), (256, 256))


def _crop(picture: np.ndarray, least: float, random: Generator) -> np.ndarray:
    sizes = (np.array(picture.shape) * random.uniform(least, 1)).astype(int).clip(2)
    top, left = random.integers(np.array(picture.shape) - sizes + 1)
    return resize_by_area(picture[top : top + sizes[0], left : left + sizes[1]], SHAPE)


def _texture(random: Generator) -> np.ndarray:
    """A photograph, dark vessels on a smooth ground, folded bands, or flat blocks."""
    choice = random.random()
    if choice < 0.5:
        picture = np.rot90(_photograph(random.choice(PHOTOGRAPHS)), int(random.integers(4)))
        return _crop(np.ascontiguousarray(picture), 0.35, random)
    if choice < 0.75:
        ground = 0.6 + 0.08 * smooth_noise(SHAPE, int(random.integers(2, 5)), random)
        for _ in range(random.integers(1, 4)):
            lines = smooth_noise(SHAPE, int(random.integers(3, 7)), random) / random.uniform(
                0.02, 0.08
            )
            ground -= random.uniform(0.05, 0.25) * np.exp(-(lines**2))
        spot = _radii(*random.uniform(0, [WIDTH, HEIGHT]), *random.uniform(4, 16, 2))
        return ground + random.uniform(-0.3, 0.4) * np.exp(-(spot**2))
    if choice < 0.9:
        folds = smooth_noise(SHAPE, int(random.integers(4, 16)), random)
        return random.uniform(0.05, 1, 5)[np.digitize(folds, np.sort(random.normal(0, 1, 4)))]
    blocks = random.random(random.integers(1, 12, 2).tolist())
    return cv2.resize(blocks, (WIDTH, HEIGHT), interpolation=cv2.INTER_NEAREST)


def no_breast(staged: Staged, random: Generator) -> np.ndarray:
    """A negative, a patch of tissue, noise, or a texture: whole, round, or in a breast's shape."""
    choice = random.random()
    if choice < 0.12:
        return 1 - staged.picture / staged.picture.max()
    if choice < 0.24:
        depth = cv2.distanceTransform(np.pad(staged.body > 0.5, 1).view(np.uint8), cv2.DIST_C, 3)
        y, x = np.unravel_index(np.argmax(depth[1:-1, 1:-1]), SHAPE)
        half = max(int(depth.max()) - 1, 1)
        return _crop(
            staged.picture[max(y - half, 0) : y + half, max(x - half, 0) : x + half], 0.6, random
        )
    if choice < 0.29:
        return smooth_noise(SHAPE, int(random.integers(3, 110)), random) + 3
    texture = _texture(random).astype(np.float32)
    if choice < 0.5:
        return texture
    if choice < 0.6:
        return (0.1 + texture) * staged.body
    size = random.uniform(0.42, 0.56, 2)
    if choice < 0.8:
        radii = _radii(WIDTH / 2, HEIGHT / 2, WIDTH * size[0], HEIGHT * size[1])
        radii *= 1 + random.uniform(0, 0.08) * smooth_noise(SHAPE, 4, random)
    else:
        radii = _radii(0, HEIGHT / 2, 2 * WIDTH * size[0], HEIGHT * size[1])
    ring = random.uniform(0, 1) * (radii > random.uniform(0.88, 1.1))
    return (0.1 + texture * (1 - random.uniform(0, 0.5) * radii**2) + ring) * (radii < 1)
