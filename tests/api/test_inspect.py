"""The figure of `inspect`."""

import numpy as np
import pytest

import mammotex
from factories import write_image
from mammotex.errors import UsageError
from mammotex.io.loading import open_image
from mammotex.io.source import ImageSource
from mammotex.model.explain import compute_evidence
from mammotex.plugins.steps import StepRunner


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "a.png", mammotex.phantom(pixel_mm=0.8).pixels.astype(np.uint8))


def get_axis_labels(figure):
    return {text for axes in figure.axes for text in (axes.get_title(), axes.get_ylabel())}


@pytest.mark.parametrize("descriptor", ["histogram", "k-spectrum"])
def test_figure_names_planes_and_draws_k_curves_only_if_used(image, descriptor):
    ring = {"name": "circle", "radius": 2, "points": 8}
    block = {"pixel_mm": 1.0, "topologies": [ring], "descriptors": [descriptor]}
    labels = get_axis_labels(mammotex.inspect(image, {"features": [block]}, pixel_mm=0.8))
    assert {"d ≥ 12", "−12 ≤ d < −5", "code", "fraction of the region"} <= labels
    assert ("K, pixels²" in labels) == (descriptor == "k-spectrum")


def test_lattice_features_are_drawn_as_maps(image):
    labels = get_axis_labels(mammotex.inspect(image, "radiomics", pixel_mm=0.8))
    assert {"mean", "contrast", "short_runs_emphasis"} <= labels


def test_dense_tiles_support_densest_class(cohort, image):
    recipe = {"features": [{"pixel_mm": 2.0, "descriptors": ["density"]}], "classifier": "ordinal"}
    model = mammotex.train(cohort, recipe, jobs=1)
    source = ImageSource(open_image(mammotex.phantom(pixel_mm=0.8)))
    intermediates = model.pipeline.run(source, StepRunner()).get_intermediates()
    masks, evidence = intermediates.masks, compute_evidence(model, intermediates)
    support = evidence.support[evidence.tiles, -1]
    assert support[masks.dense].mean() > 0 > support[masks.breast & ~masks.dense].mean()
    figure = mammotex.inspect(image, model=model, pixel_mm=0.8)
    assert "log-odds lost without the tile" in get_axis_labels(figure)
    with pytest.raises(UsageError, match=r"--model.*--recipe"):
        mammotex.inspect(image, "radiomics", model=model)
