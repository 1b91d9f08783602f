"""Training the outline network: the body, the muscle, and what kind of picture it is."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mammotex.imaging.resampling import resize_by_area
from mammotex.networks.outline import SHAPE, ImageKind, build_input_channels
from tools.networks import impostors, models, staging
from tools.networks.samples import Sample

STEPS, BATCH = 5000, 32
WIDTHS = 20, 40, 64
KINDS = {
    ImageKind.UPRIGHT: 0.62,
    ImageKind.UPSIDE_DOWN: 0.05,
    ImageKind.WALL_RIGHT: 0.03,
    ImageKind.WALL_ABOVE: 0.03,
    ImageKind.WALL_BELOW: 0.03,
    ImageKind.IMPLANT: 0.08,
    ImageKind.SEVERAL_BREASTS: 0.04,
    ImageKind.NO_BREAST: 0.12,
}
# Drawn masks are few, and are the only uncleaned films.
SOURCES = {"rsna": 0.5, "rsna-unlabelled": 0.14, "cbis": 0.19, "drawn": 0.13, "phantom": 0.04}
# A muscle of this share of the body shows which way is up.
TELLING_MUSCLE = 0.04


class Examples:
    def __init__(self, samples: list[Sample], seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.pools = [
            [(sample, staging.reduced(sample)) for sample in samples if sample.source == source]
            for source in SOURCES
        ]

    def _breast(self) -> tuple[Sample, staging.Staged]:
        random = self.random
        pool = self.pools[random.choice(len(SOURCES), p=list(SOURCES.values()))]
        sample, source = pool[random.integers(len(pool))]
        if not sample.is_oblique and random.random() < 0.5:
            source = staging.Staged(*(np.ascontiguousarray(layer[::-1]) for layer in source))
        return sample, staging.reprocessed(staging.framed(source, random), random)

    def _of_kind(self, kind: ImageKind) -> tuple[Sample, staging.Staged]:
        while True:
            sample, staged = self._breast()
            if kind == ImageKind.IMPLANT:
                if implanted := impostors.with_implant(staged, self.random):
                    return sample, implanted
            elif kind != ImageKind.UPSIDE_DOWN or (
                sample.is_muscle_sure and staged.muscle.sum() > TELLING_MUSCLE * staged.body.sum()
            ):
                return sample, staged

    def draw(self) -> tuple[np.ndarray, np.ndarray, list[float], int]:
        """An input, its two maps, how much each map counts, and its kind."""
        random = self.random
        kind = list(KINDS)[random.choice(len(KINDS), p=list(KINDS.values()))]
        sample, staged = self._of_kind(kind)
        if kind == ImageKind.NO_BREAST:
            picture = staging.toned(impostors.no_breast(staged, random), random)
            picture = picture[:, :: random.choice([1, 1, -1])]
        elif kind == ImageKind.SEVERAL_BREASTS:
            picture = impostors.several_breasts(lambda: self._breast()[1].picture, random)
            picture = staging.toned(picture, random)
        else:
            picture = self._turned(staging.cluttered(staged.picture, staged.body, random), kind)
        counts = [0.0, 0.0]
        if kind == ImageKind.UPRIGHT:
            counts = [1.0, 1.0 if sample.is_muscle_sure else 0.1]
        return build_input_channels(picture), np.stack(staged[1:]), counts, int(kind)

    def _turned(self, picture: np.ndarray, kind: ImageKind) -> np.ndarray:
        either = picture[:: self.random.choice([1, -1])]
        views = {
            ImageKind.UPSIDE_DOWN: picture[::-1],
            ImageKind.WALL_RIGHT: either[:, ::-1],
            ImageKind.WALL_ABOVE: either.T,
            ImageKind.WALL_BELOW: either.T[::-1],
        }
        return resize_by_area(np.ascontiguousarray(views.get(kind, picture)), SHAPE)


def network() -> nn.Module:
    return models.Small(2, WIDTHS, maps=2, kinds=len(ImageKind))


def train(samples: list[Sample], scratch: Path) -> nn.Module:
    torch.manual_seed(0)
    small, examples = network(), Examples(samples, seed=0)

    def loss() -> Tensor:
        parts = zip(*(examples.draw() for _ in range(BATCH)), strict=True)
        channels, targets, counts, kinds = (torch.from_numpy(np.array(part)) for part in parts)
        maps, scores = small(channels.contiguous(memory_format=torch.channels_last))
        # Maps are scored at full size, so the coarse log odds learn to place an edge between cells.
        masked = counts[:, 0] > 0
        odds = functional.interpolate(maps[masked].contiguous(), SHAPE, mode="bilinear")
        errors = functional.binary_cross_entropy_with_logits(
            odds, targets[masked].clamp(0, 1), reduction="none"
        )
        outline = (errors.mean((2, 3)) * counts[masked]).sum() / BATCH
        return 12 * outline + functional.cross_entropy(scores, kinds, label_smoothing=0.005)

    groups = [{"params": small.parameters(), "lr": 5e-3}]
    return models.fit(small, groups, loss, STEPS, scratch / "outline.pt")
