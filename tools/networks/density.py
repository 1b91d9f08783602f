"""Training the dense-tissue network: first a pretrained teacher, then the small one from it.

Both learn from the drawn masks; from the classes, through the mean of their maps; from agreement
between two altered pictures of one woman; and from brightness, which says where the tissue lies.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor, nn
from torch.nn import functional

from mammotex.imaging.morphology import apply_masked_gaussian, make_disc
from mammotex.imaging.resampling import resize_by_area
from mammotex.segmentation.density_net import SHAPE, build_input_channels
from mammotex.segmentation.fat_level import estimate_fat_level
from tools.networks import models
from tools.networks.processing import clahe, processed
from tools.networks.samples import NO_RANK, Sample

TEACHER_STEPS, STUDENT_STEPS = 1100, 7000
WIDTHS = 32, 56, 80
STRIDE = 4
SKIN_DEPTH = 8  # in pixels of a thumbnail: about 5 mm
MAP_SHAPE = SHAPE[0] // STRIDE, SHAPE[1] // STRIDE
# Women in a batch, each with two pictures; and drawn masks, with one.
PAIRS, DRAWN = {"rsna": 9, "cbis": 4, "rsna-unlabelled": 1}, 3
# For the small network, so many pairs are one altered picture, with and without a new tone curve.
# Their agreement counts so many times over. The teacher sees ranks alone, and needs none.
TWINS, TWIN_WEIGHT = 4, 3.0
# The shares of dense tissue that part RSNA's classes. They are fixed, near what area thresholding
# gives for these classes, or the classes would drag the scale away from the drawn masks. CBIS's
# readers used another edition, so their boundaries start here and are learnt.
BOUNDARIES = 0.075, 0.30, 0.62
# How sharply a class follows from the log odds of the share.
STEEPNESS = 2.8
WEIGHTS = {"class": 0.5, "drawn": 1.5, "agreement": 0.2, "brightness": 0.6, "teacher": 2.0}


@dataclass
class Box:
    """A sample's breast box at `SHAPE`. `layers` are the picture, the breast, the muscle, the
    brightness above fat, and the known or taught share of dense tissue."""

    sample: Sample
    layers: np.ndarray


class Batch(NamedTuple):
    """Pairs come first, side by side, and then the drawn masks. Maps are at `MAP_SHAPE`."""

    channels: Tensor
    seen: Tensor
    breast: Tensor
    brightness: Tensor
    dense: Tensor
    ranks: Tensor
    is_cbis: Tensor


def box_of(sample: Sample) -> Box:
    masks = sample.masks
    left, top, width, height = cv2.boundingRect(masks.breast.view(np.uint8))
    dense = np.zeros_like(masks.breast) if masks.dense is None else masks.dense
    whole = sample.picture, masks.breast, masks.pectoral, masks.depth, dense
    picture, breast, muscle, depth, known = (
        resize_by_area(layer[top : top + height, left : left + width].astype(np.float32), SHAPE)
        for layer in whole
    )
    inside, inner = breast > 0.5, (breast > 0.5) & (depth > min(SKIN_DEPTH, depth.max() / 3))
    above_fat = picture.copy()
    above_fat[inside] -= 0.7 * estimate_fat_level(picture[inside], depth[inside])
    brightness = apply_masked_gaussian(above_fat, inner, 1.5)
    brightness[~inner] = brightness[inner].min()  # the skin is bright, and is not dense tissue
    return Box(sample, np.dstack([picture, breast, muscle, brightness, known]))


def altered(
    box: Box, random: Generator, tone: float, retoned: bool = False
) -> tuple[np.ndarray, ...]:
    """The network's input for a warped and processed copy, with a mask that errs a little; and at
    `MAP_SHAPE`, that mask, the true breast, the brightness and the dense tissue."""
    height, width = SHAPE
    warp = np.eye(2, 3) + random.normal(0, [[0.04, 0.03, 1.5], [0.05, 0.04, 2.0]])
    warp[:, 2] += (np.eye(2) - warp[:, :2]) @ (width / 3, height / 2)
    layers = box.layers
    if random.random() < (0.1 if box.sample.is_oblique else 0.5):
        layers = layers[::-1]
    picture, breast, muscle, brightness, dense = (
        cv2.warpAffine(layer, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        for layer, flags in zip(
            np.ascontiguousarray(layers.transpose(2, 0, 1)),
            [cv2.INTER_CUBIC] + [cv2.INTER_LINEAR] * 4,
            strict=True,
        )
    )
    body, seen = breast + muscle > 0.5, breast > 0.5
    if random.random() < 0.12:  # muscle that the segmenter left in
        seen = body & (cv2.dilate(breast, make_disc(int(random.integers(2, 12)))) > 0.5)
    if random.random() < 0.4:
        change = cv2.dilate if random.random() < 0.5 else cv2.erode
        seen = change(seen.view(np.uint8), make_disc(int(random.integers(1, 3)))) > 0
    if random.random() < (0.75 if tone else 0.85):
        picture = processed(picture, body, random)
    if retoned and random.random() < 0.6:
        tone = 0  # as after histogram equalisation
    elif retoned:
        picture = clahe(picture, body, random)
    maps = seen.astype(np.float32), breast * seen, brightness, dense * seen
    return build_input_channels(picture, seen, tone), *(
        resize_by_area(layer, MAP_SHAPE) for layer in maps
    )


class Batches:
    def __init__(self, boxes: list[Box], seed: int, is_taught: bool) -> None:
        self.random, self.is_taught = default_rng(seed), is_taught
        women: dict[str, dict[str, list[Box]]] = defaultdict(lambda: defaultdict(list))
        for box in boxes:
            women[box.sample.source][box.sample.woman].append(box)
        self.women = {source: list(views.values()) for source, views in women.items()}
        self.chances = {source: _chances(views) for source, views in self.women.items()}

    def _views(self, source: str, count: int) -> list[list[Box]]:
        women = self.women[source]
        return [
            women[i] for i in self.random.choice(len(women), count, False, self.chances[source])
        ]

    def _tone(self) -> float:
        return self.random.uniform(0.35, 1.05) if self.is_taught else 0

    def draw(self) -> Batch:
        boxes = [
            views[index]
            for source, count in PAIRS.items()
            for views in self._views(source, count)
            for index in self.random.integers(len(views), size=2)
        ]
        boxes += [views[0] for views in self._views("drawn", DRAWN)]
        copies = []
        if self.is_taught:
            pairs = [boxes[n : n + 2] for n in range(0, len(boxes) - DRAWN, 2)]
            boxes[:-DRAWN] = [box for n in self.random.permutation(len(pairs)) for box in pairs[n]]
            for n in range(0, 2 * TWINS, 2):
                boxes[n + 1], seed, tone = boxes[n], self.random.integers(2**32), self._tone()
                copies += [altered(boxes[n], default_rng(seed), tone, r) for r in (False, True)]
        copies += [altered(box, self.random, self._tone()) for box in boxes[len(copies) :]]
        channels, *maps = (torch.from_numpy(np.stack(part)) for part in zip(*copies, strict=True))
        return Batch(
            channels.contiguous(memory_format=torch.channels_last),
            *maps,  # type: ignore[call-arg]
            torch.tensor([box.sample.rank for box in boxes]),
            torch.tensor([box.sample.source == "cbis" for box in boxes]),
        )


def _chances(women: list[list[Box]]) -> np.ndarray:
    """Women with several views, and those of rare classes, are drawn somewhat more often."""
    counts = Counter(views[0].sample.rank for views in women)
    weights = np.array(
        [len(views) ** 0.5 * counts[views[0].sample.rank] ** -0.3 for views in women]
    )
    return weights / weights.sum()


class Loss(nn.Module):
    def __init__(self, network: nn.Module, batches: Batches) -> None:
        super().__init__()
        self.network, self.batches = network, batches
        self.cbis_shift = nn.Parameter(torch.zeros(len(BOUNDARIES)))

    def forward(self) -> Tensor:
        batch = self.batches.draw()
        odds = self.network(batch.channels)[:, 0]
        shares = (odds.sigmoid() * batch.breast).sum((1, 2)) / batch.breast.sum((1, 2))
        levels = shares.clamp(0.003, 0.997).logit()

        def per_pixel(targets: Tensor, rows: slice) -> Tensor:
            errors = functional.binary_cross_entropy_with_logits(odds, targets, reduction="none")
            return (errors * batch.seen)[rows].sum() / batch.seen[rows].sum()

        paired, drawn = slice(-DRAWN), slice(-DRAWN, None)
        dense = (batch.dense / batch.seen.clamp(min=1e-3)).clamp(0, 1)
        first, second = shares[paired].sqrt().view(-1, 2).T
        gaps = functional.smooth_l1_loss(10 * first, 10 * second, reduction="none", beta=0.5)
        terms = {
            "class": self._ordinal(levels, batch),
            "drawn": per_pixel(dense, drawn),
            "agreement": gaps.mean(),
        }
        if self.batches.is_taught:
            terms["agreement"] += (TWIN_WEIGHT - 1) * gaps[:TWINS].sum() / len(gaps)
            terms["teacher"] = per_pixel(dense, paired)
        else:
            terms["brightness"] = _misplacement(odds, shares.detach(), batch, paired)
        return sum(WEIGHTS[name] * term for name, term in terms.items())

    def _ordinal(self, levels: Tensor, batch: Batch) -> Tensor:
        """Whether each picture lies above each boundary, by cross-entropy."""
        cuts = torch.tensor(BOUNDARIES).logit() + batch.is_cbis[:, None] * self.cbis_shift
        known = batch.ranks != NO_RANK
        above = (batch.ranks[:, None] > torch.arange(len(BOUNDARIES))).float()
        odds = STEEPNESS * (levels[:, None] - cuts)
        return len(BOUNDARIES) * functional.binary_cross_entropy_with_logits(
            odds[known], above[known].clamp(0.005, 0.995)
        )


def _misplacement(odds: Tensor, shares: Tensor, batch: Batch, rows: slice) -> Tensor:
    """How far a map is from marking the brightest part of the breast, as a reader's threshold
    would. The part is as large as the map's own share, so this moves tissue and adds none."""
    brightness = torch.where(batch.breast > 0.5, batch.brightness, -torch.inf).flatten(1)
    places = brightness.argsort(descending=True).argsort()
    counts = shares * (batch.breast > 0.5).sum((1, 2))
    targets = (places < counts[:, None]).float().view_as(odds)
    errors = functional.binary_cross_entropy_with_logits(odds, targets, reduction="none")
    return (errors * batch.seen)[rows].sum() / batch.seen[rows].sum()


def train_teacher(boxes: list[Box], scratch: Path) -> nn.Module:
    torch.manual_seed(0)
    teacher = models.Teacher()
    loss = Loss(teacher, Batches(boxes, seed=0, is_taught=False))
    groups = [
        {"params": [p for p in teacher.trunk.parameters() if p.requires_grad], "lr": 5e-4},
        {"params": teacher.decoder.parameters(), "lr": 3e-3},
        {"params": [loss.cbis_shift], "lr": 1e-2},
    ]
    return models.fit(teacher, groups, loss, TEACHER_STEPS, scratch / "teacher.pt")


@torch.no_grad()
def teach(teacher: nn.Module, boxes: list[Box]) -> None:
    """Gives each box without a drawn mask the teacher's map: its mean over two pictures."""
    random = default_rng(1)
    for box in (box for box in boxes if box.sample.masks.dense is None):
        picture, breast, muscle = np.ascontiguousarray(box.layers.transpose(2, 0, 1)[:3])
        pictures = picture, processed(picture, breast + muscle > 0.5, random)
        channels = np.stack(
            [build_input_channels(shown, breast > 0.5, tone=0) for shown in pictures]
        )
        plain, other = teacher(torch.from_numpy(channels))[:, 0].numpy()
        odds = torch.from_numpy(resize_by_area(0.65 * plain + 0.35 * other, SHAPE))
        box.layers[..., -1] = odds.sigmoid().numpy() * breast


def student() -> nn.Module:
    return models.Small(3, WIDTHS, maps=1)


def train_student(boxes: list[Box], scratch: Path) -> nn.Module:
    torch.manual_seed(0)
    network = student()
    loss = Loss(network, Batches(boxes, seed=2, is_taught=True))
    groups = [
        {"params": network.parameters(), "lr": 5e-3},
        {"params": [loss.cbis_shift], "lr": 1e-2},
    ]
    return models.fit(network, groups, loss, STUDENT_STEPS, scratch / "density.pt")
