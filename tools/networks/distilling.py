"""The small network follows the teacher on breasts that do not exist.

After many passes it knows its training women by heart, and they can teach it no more. Blends of two
breasts are always new, so on those it can only learn how the teacher judges tissue.

An extremely dense breast is an even sheet with no fat to stand out from, and the data hold few. So
some examples are dense breasts filled in, and phantoms, whose dense tissue is known.
"""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor, nn
from torch.nn import functional

from mammotex.imaging.morphology import apply_masked_gaussian
from mammotex.imaging.phantoms import generate_phantom_with_masks
from mammotex.segmentation.density_net import SHAPE, build_input_channels
from tools.networks import density, models
from tools.networks.processing import smooth_noise
from tools.networks.samples import NO_RANK, Sample

STEPS, BLENDS, SHEETS = 1500, 16, 3
PHANTOMS = 200
DENSE_ENOUGH = 0.45  # the share of dense tissue from which a breast is filled in
FILM_SHARE = 0.6  # film is a quarter of the pictures, and the small network is weakest on it
WEIGHTS = {"pictures": 0.5, "map": 2.0, "share": 0.4}


def _blend(first: density.Box, second: density.Box, random: Generator) -> density.Box:
    """The first breast, with a share of the second's tissue that varies from place to place."""
    pictures = []
    for box in (first, second):
        picture, breast = box.layers[..., 0], box.layers[..., 1] > 0.5
        low, middle, high = np.percentile(picture[breast][::5], [10, 50, 95])
        pictures.append((picture - middle) / max(high - low, 1e-3))
    places = smooth_noise(SHAPE, int(random.integers(2, 6)), random)
    share = (random.uniform(0, 0.7) + random.uniform(0, 0.5) * places).clip(0, 1)
    share *= first.layers[..., 1] * second.layers[..., 1] > 0.5
    share = apply_masked_gaussian(share, first.layers[..., 1] > 0.5, 3) * second.layers[..., 1]
    layers = first.layers.copy()
    layers[..., 0] = (1 - share) * pictures[0] + share * pictures[1]
    return replace(first, layers=layers)


def _filled_in(box: density.Box, random: Generator) -> density.Box:
    """The breast with its fat turned dense, but for a band at the skin and some gaps."""
    picture, breast, dense = box.layers[..., 0], box.layers[..., 1] > 0.5, box.layers[..., -1]
    body = (box.layers[..., 1] + box.layers[..., 2] > 0.5).view(np.uint8)
    depth = cv2.distanceTransform(body, cv2.DIST_L2, 3)
    is_deep = depth > random.uniform(3, 9) * (1 + smooth_noise(SHAPE, 8, random) / 4)
    is_gap = smooth_noise(SHAPE, int(random.integers(6, 20)), random) > random.uniform(0.9, 2.5)
    weight = (
        apply_masked_gaussian(is_deep & ~is_gap, breast, random.uniform(1, 3)) * box.layers[..., 1]
    )
    smooth = apply_masked_gaussian(picture, breast, 3)
    level = np.percentile(picture[breast & (dense > 0.5)], random.uniform(55, 90))
    lift = random.uniform(0.75, 1) * (level - smooth).clip(0)
    layers = box.layers.copy()
    # Dense tissue hides the strands of fat.
    layers[..., 0] += weight * (lift - random.uniform(0.3, 0.8) * (1 - dense) * (picture - smooth))
    layers[..., -1] = np.maximum(dense, weight)
    return replace(box, layers=layers)


def _phantom_box(seed: int, random: Generator) -> density.Box:
    is_oblique = seed % 2 == 1
    mammogram, truth = generate_phantom_with_masks(
        random.random(), seed, "MLO" if is_oblique else "CC", 0.7
    )
    return density.box_of(
        Sample(Path(), "phantom", str(seed), "", is_oblique, NO_RANK, mammogram.pixels, truth)
    )


class Sheets:
    def __init__(self, boxes: list[density.Box], seed: int) -> None:
        self.random = default_rng(seed)
        self.phantoms = [_phantom_box(20_000 + n, self.random) for n in range(PHANTOMS)]
        self.dense = [
            box
            for box in boxes
            if box.layers[..., -1].sum() > DENSE_ENOUGH * box.layers[..., 1].sum()
        ]

    def draw(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For a phantom and a breast filled in: the input, the true map, and that map's mask."""
        random, examples = self.random, []
        phantom = self.phantoms[random.integers(len(self.phantoms))]
        for box in (phantom, _filled_in(self.dense[random.integers(len(self.dense))], random)):
            channels, seen, *_, dense = density.altered(box, random, random.uniform(0.35, 1.05))
            examples.append((channels, (dense / seen.clip(1e-3)).clip(0, 1), seen))
        return examples


class Blends:
    def __init__(self, boxes: list[density.Box], seed: int) -> None:
        self.random = default_rng(seed)
        self.pools: dict[tuple[bool, bool], list[density.Box]] = {}
        for box in boxes:
            is_film = not box.sample.source.startswith("rsna")
            self.pools.setdefault((is_film, box.sample.is_oblique), []).append(box)

    def box(self) -> density.Box:
        random = self.random
        pool = self.pools[random.random() < FILM_SHARE, random.random() < 0.5]
        first, second = random.integers(len(pool), size=2)
        return _blend(pool[first], pool[second], random)

    def draw(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The small network's input, the teacher's for the same picture, and the map's mask."""
        channels, seen, *_ = density.altered(
            self.box(), self.random, self.random.uniform(0.35, 1.05)
        )
        return channels, build_input_channels(channels[0], channels[2] > 0, tone=0), seen


def distil(
    small: nn.Module, teacher: nn.Module, boxes: list[density.Box], scratch: Path
) -> nn.Module:
    torch.manual_seed(0)
    on_pictures = density.Loss(small, density.Batches(boxes, seed=3, is_taught=True))
    blends, sheets = Blends(boxes, seed=4), Sheets(boxes, seed=5)

    def loss() -> Tensor:
        parts = zip(*(blends.draw() for _ in range(BLENDS)), strict=True)
        ours, theirs, seen = (torch.from_numpy(np.stack(part)) for part in parts)
        with torch.no_grad():
            taught = teacher(theirs.contiguous(memory_format=torch.channels_last))[:, 0].sigmoid()
        known = zip(*(example for _ in range(SHEETS) for example in sheets.draw()), strict=True)
        ours, taught, seen = (
            torch.cat([blended, torch.from_numpy(np.stack(part))])
            for blended, part in zip((ours, taught, seen), known, strict=True)
        )
        odds = small(ours.contiguous(memory_format=torch.channels_last))[:, 0]
        errors = functional.binary_cross_entropy_with_logits(odds, taught, reduction="none")
        roots = [
            ((p * seen).sum((1, 2)) / seen.sum((1, 2))).sqrt() for p in (odds.sigmoid(), taught)
        ]
        terms = {
            "pictures": on_pictures(),
            "map": (errors * seen).sum() / seen.sum(),
            "share": functional.smooth_l1_loss(10 * roots[0], 10 * roots[1], beta=0.5),
        }
        return sum(WEIGHTS[name] * term for name, term in terms.items())

    groups = [
        {"params": small.parameters(), "lr": 3e-3},
        {"params": [on_pictures.cbis_shift], "lr": 2e-2},
    ]
    return models.fit(small, groups, loss, STEPS, scratch / "distilled.pt")
