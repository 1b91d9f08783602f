"""The last stage: the small network learns to give one answer whatever the local contrast.

Each example is a new blend of two breasts in three tones. All three are held to the map that the
network gave the first before this stage, and to each other's share of dense tissue.
"""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mammotex.segmentation.density_net import TONE, build_input_channels
from tools.networks import density, distilling, models
from tools.networks.processing import clahe

STEPS, EXAMPLES = 1900, 9
AGREEMENT, ANCHOR = 6.0, 4.0  # weights of differences in share, beside the maps' cross-entropy


def _in_three_tones(box: density.Box, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Inputs for a picture as it is, after CLAHE, and equalised; and the mask of their maps."""
    whole, seen, *_ = density.altered(box, random, tone=1.0)
    picture, breast = whole[0], whole[2] > 0
    views = (picture, TONE), (clahe(picture, breast, random), TONE), (picture, 0.0)
    return np.stack([build_input_channels(shown, breast, tone) for shown, tone in views]), seen


def steady(small: nn.Module, boxes: list[density.Box], scratch: Path) -> nn.Module:
    torch.manual_seed(0)
    before = copy.deepcopy(small).to(memory_format=torch.channels_last).eval()
    blends, sheets = distilling.Blends(boxes, seed=6), distilling.Sheets(boxes, seed=7)
    random = blends.random

    def loss() -> Tensor:
        chosen = [blends.box() for _ in range(EXAMPLES - 1)]
        chosen.append(sheets.phantoms[random.integers(len(sheets.phantoms))])
        parts = zip(*(_in_three_tones(box, random) for box in chosen), strict=True)
        channels, seen = (torch.from_numpy(np.stack(part)) for part in parts)
        with torch.no_grad():
            known = before(channels[:, 0].contiguous(memory_format=torch.channels_last)).sigmoid()
        odds = small(channels.flatten(0, 1).contiguous(memory_format=torch.channels_last))
        odds, weights = odds.view(EXAMPLES, 3, *seen.shape[1:]), seen[:, None]

        def mean(maps: Tensor) -> Tensor:
            return (maps * weights).sum((2, 3)) / weights.sum((2, 3))

        errors = functional.binary_cross_entropy_with_logits(
            odds, known.expand_as(odds), reduction="none"
        )
        shares = mean(odds.sigmoid())
        apart = (shares[:, 1:] - shares[:, :1]).square().mean().sqrt()
        drift = (shares[:, :1] - mean(known)).square().mean().sqrt()
        return mean(errors).mean() + AGREEMENT * apart + ANCHOR * drift

    # Batches of a few breasts in three tones would give the normalisations poor statistics.
    for layer in small.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda frozen, _: setattr(frozen, "training", False))
    groups = [{"params": small.parameters(), "lr": 6e-4}]
    return models.fit(small, groups, loss, STEPS, scratch / "steadied.pt")
