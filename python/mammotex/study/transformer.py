"""Feature extraction as a scikit-learn transformer."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from mammotex.batch.results import ImageResult
from mammotex.batch.runner import process_records
from mammotex.batch.worker import create_job, log_result, process_image
from mammotex.data.records import ImageRecord
from mammotex.errors import ImageError, convert_status_to_error
from mammotex.imaging.mammogram import Mammogram
from mammotex.options import resolve_options
from mammotex.pipeline import Pipeline
from mammotex.recipes.loading import RecipeLike, read_recipe


class Features(TransformerMixin, BaseEstimator):
    """A recipe's features, for a sequence of paths, arrays, pydicom Datasets or `Mammogram`s.

    Nothing is fitted, so `fit` only checks the recipe. An image that cannot be processed raises an
    `ImageError`, because a scikit-learn pipeline needs a row for each.

    Parameters
    ----------
    recipe
        A name, a path, a dict or a `Recipe`; by default, "default".
    pixel_mm
        The pixel size, in mm, of images that specify none.
    bit_depth
        The bit depth of images without a window.
    n_jobs
        The number of cores that process files; all by default.
    cache
        Whether the features of files are read from the cache and written to it.

    Examples
    --------
    >>> import mammotex
    >>> transformer = mammotex.Features({"features": [{"topologies": "circle-small"}]})
    >>> transformer.transform([mammotex.phantom(seed=0), mammotex.phantom(seed=1)]).shape
    (2, 168)
    """

    def __init__(
        self,
        recipe: RecipeLike = None,
        pixel_mm: float | None = None,
        bit_depth: int | None = None,
        n_jobs: int | None = None,
        cache: bool = True,
    ) -> None:
        self.recipe = recipe
        self.pixel_mm = pixel_mm
        self.bit_depth = bit_depth
        self.n_jobs = n_jobs
        self.cache = cache

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Instantiate the recipe's plugins. `X` and `y` are ignored."""
        self.pipeline_ = Pipeline.from_recipe(read_recipe(self.recipe))
        return self

    def _get_pipeline(self) -> Pipeline:
        return getattr(self, "pipeline_", None) or Pipeline.from_recipe(read_recipe(self.recipe))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each column of `transform`."""
        return np.array(self._get_pipeline().columns.names, object)

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """Return the features, of shape (images, features)."""
        if isinstance(X, str | os.PathLike | Mammogram):
            raise ImageError("Features takes a sequence of images. Put the one image in a list.")
        pipeline = self._get_pipeline()
        images = list(np.asarray(X) if hasattr(X, "columns") else X)
        # The rows of a table with one column of paths have one cell each.
        images = [image[0] if _is_single_cell(image) else image for image in images]
        rows = np.empty((len(images), len(pipeline.columns.names)))
        for index, result in self._process_images(images, pipeline):
            if not result.status.is_ok:
                name = images[index] if _is_path(images[index]) else f"Image {index}"
                raise convert_status_to_error(result.status).with_prefix(name)
            rows[index] = result.output.features
        return rows

    def _process_images(
        self, images: list[Any], pipeline: Pipeline
    ) -> Iterator[tuple[int, ImageResult]]:
        """Yield each index and result. Workers process the files, and this process the rest."""
        reading = {"pixel_mm": self.pixel_mm, "bit_depth": self.bit_depth}
        options = resolve_options(
            reading | {"jobs": self.n_jobs, "cache": self.cache, "progress": False}
        )
        files = {i: ImageRecord(Path(image)) for i, image in enumerate(images) if _is_path(image)}
        yield from zip(
            files, process_records(list(files.values()), [pipeline], options), strict=True
        )
        job = create_job([pipeline], options)
        for index, image in enumerate(images):
            if index not in files:
                result = process_image(job, ImageRecord(Path()), image)
                yield index, log_result(result, f"Image {index}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


def _is_path(image: Any) -> bool:
    return isinstance(image, str | os.PathLike)


def _is_single_cell(image: Any) -> bool:
    return isinstance(image, list | tuple | np.ndarray) and np.shape(image) == (1,)
