"""The networks' layers, their training loop, and their export."""

import copy
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

TEACHER = "resnet18.tv_in1k"


def unit(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(unit(width, width), unit(width, width)[:2])

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(maps + self.branch(maps))


class Decoder(nn.Module):
    """From features at a 4th, an 8th and a 16th of the input's size to maps at a 4th. The mean of
    the coarsest features tells each place about the whole picture."""

    def __init__(self, widths: tuple[int, int, int], maps: int) -> None:
        super().__init__()
        self.whole = nn.Sequential(nn.Conv2d(widths[2], 48, 1), nn.ReLU(), nn.Conv2d(48, 48, 1))
        self.coarse, self.middle = unit(widths[2], 48, size=1), unit(widths[1], 48, size=1)
        self.fine, self.narrow = unit(widths[0], 16, size=1), unit(48, 16)
        self.last = nn.Sequential(unit(16, 16), nn.Conv2d(16, maps, 1))

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
        whole = self.whole(functional.adaptive_avg_pool2d(coarse, 1))
        # It is spread out by hand, since OpenCV cannot broadcast a convolution's output.
        size = [float(side) for side in coarse.shape[2:]]
        context = self.coarse(coarse) + functional.interpolate(whole, scale_factor=size)
        joined = self.narrow(self.middle(middle) + doubled(context))
        return self.last(self.fine(fine) + doubled(joined))


class Small(nn.Module):
    """What is shipped: `maps` of log odds and, with `kinds`, scores for the picture as a whole."""

    def __init__(self, channels: int, widths: tuple[int, int, int], maps: int, kinds: int = 0):
        super().__init__()
        fine, middle, coarse = widths
        self.fine = nn.Sequential(unit(channels, 16, 2), unit(16, fine, 2), unit(fine, fine))
        self.middle = nn.Sequential(unit(fine, middle, 2), Residual(middle))
        self.coarse = nn.Sequential(unit(middle, coarse, 2), Residual(coarse))
        self.decoder = Decoder(widths, maps)
        self.kinds = None
        if kinds:
            pooled = nn.AdaptiveAvgPool2d(1), nn.Conv2d(coarse, kinds, 1), nn.Flatten()
            self.kinds = nn.Sequential(unit(coarse, coarse, 2), *pooled)

    def forward(self, channels: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        fine = self.fine(channels)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        maps = self.decoder(fine, middle, coarse)
        return maps if self.kinds is None else (maps, self.kinds(coarse))


class Teacher(nn.Module):
    """ResNet-18 to its third stage, pretrained on ImageNet. It is not shipped. Its first stage
    stays as it is, which saves a quarter of the time."""

    def __init__(self) -> None:
        import timm

        super().__init__()
        self.trunk = timm.create_model(
            TEACHER, pretrained=True, features_only=True, out_indices=(1, 2, 3)
        )
        for name, weights in self.trunk.named_parameters():
            weights.requires_grad = name.startswith(("layer2", "layer3"))
        self.decoder = Decoder((64, 128, 256), 1)

    def forward(self, channels: Tensor) -> Tensor:
        ranked, detail, breast = channels.split(1, dim=1)
        grey = 1.3 * ranked + 0.5 * detail - 1.5 * (1 - breast)
        return self.decoder(*self.trunk(grey.expand(-1, 3, -1, -1)))


def fit(
    network: nn.Module,
    groups: list[dict],
    loss: Callable[[], Tensor],
    steps: int,
    checkpoint: Path,
) -> nn.Module:
    """Minimises `loss` over the parameter `groups`, each with its peak `lr`, in one cycle."""
    network.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    peaks = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peaks, steps, pct_start=0.08)
    total = 0.0
    for step in range(1, steps + 1):
        value = loss()
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        total += value.item()
        if step % 100 == 0:
            print(f"{checkpoint.stem}: step {step} of {steps}, loss {total / 100:.3f}", flush=True)
            torch.save(network.state_dict(), checkpoint)
            total = 0.0
    return network.eval()


def export(network: nn.Module, shape: tuple[int, ...], outputs: list[str], path: Path) -> None:
    """Saves ONNX for one input of (channels, H, W), with the normalisations folded away."""
    plain = copy.deepcopy(network).to(memory_format=torch.contiguous_format).eval()
    example = (torch.zeros(1, *shape),)
    torch.onnx.export(plain, example, path, output_names=outputs, opset_version=13, dynamo=False)
