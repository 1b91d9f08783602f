"""Rebuilds both networks, and the fingerprints of the pictures that they learn from.

    python -m tools.networks DATA

It needs the dependency group `train`, and fetches the teacher from huggingface.co. The outline
network trains on one core while the teacher trains on another; the dense-tissue network then has
both. Released models depend on the shipped files, so a network trained anew needs a new name.
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch

from mammotex import networks
from mammotex.errors import ImageError
from mammotex.imaging.fingerprint import stack_fingerprints
from mammotex.io.loading import open_image, read_mammogram
from mammotex.io.source import ImageSource
from mammotex.networks import outline as survey
from mammotex.pipeline import Pipeline
from mammotex.plugins.steps import StepRunner
from mammotex.recipes.loading import read_recipe
from mammotex.segmentation import density_net
from tools.networks import density, distilling, models, outline, steadying
from tools.networks.samples import Sample, phantom_samples, training_samples

SHIPPED = Path(networks.__file__).parent


def _one_core() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def _build_outline(samples: list[Sample], scratch: Path) -> None:
    network = outline.train(samples + phantom_samples(), scratch)
    models.export(network, (2, *survey.SHAPE), ["maps", "kinds"], SHIPPED / "outline_net.onnx")


def _build_density(samples: list[Sample], scratch: Path) -> None:
    boxes = [density.box_of(sample) for sample in samples]
    teacher = density.train_teacher(boxes, scratch)
    torch.set_num_threads(2)  # the outline network is done by now
    density.teach(teacher, boxes)
    network = distilling.distil(density.train_student(boxes, scratch), teacher, boxes, scratch)
    network = steadying.steady(network, boxes, scratch)
    models.export(network, (3, *density_net.SHAPE), ["maps"], SHIPPED / "density_net.onnx")


def fingerprints(samples: list[Sample]) -> np.ndarray:
    """Of the pictures as users' commands will see them. One that triage sets aside gets no score,
    and so needs none."""
    pipeline, prints = Pipeline.from_recipe(read_recipe(), with_features=False), []
    for sample in samples:
        with suppress(ImageError):
            source = ImageSource(open_image(read_mammogram(sample.path)))
            prints.append(pipeline.run(source, StepRunner()).fingerprint)
    return np.unique(stack_fingerprints(prints), axis=0)  # sorted, so that the order tells nothing


def rebuild(data: Path) -> None:
    samples = training_samples(data)
    pool = ProcessPoolExecutor(2, get_context("spawn"), _one_core)
    with tempfile.TemporaryDirectory() as scratch, pool:
        builds = _build_outline, _build_density
        for future in [pool.submit(build, samples, Path(scratch)) for build in builds]:
            future.result()
    np.save(SHIPPED / "training_fingerprints.npy", fingerprints(samples))
