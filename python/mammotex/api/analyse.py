"""The `analyse` function, for one image in memory."""

import base64
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

import cv2
import numpy as np

from mammotex.batch.html_repr import render_result
from mammotex.batch.previews import render_preview
from mammotex.batch.tables import Result, Row, build_class_columns, build_measurement_columns
from mammotex.batch.worker import create_job, log_result, process_image
from mammotex.data.records import ImageRecord
from mammotex.errors import ImageError, UsageError
from mammotex.imaging.masks import Masks
from mammotex.imaging.overlay import draw_overlay
from mammotex.imaging.transform import ImageTransform
from mammotex.io.dicom.tags import parse_view
from mammotex.io.loading import ImageLike
from mammotex.model.model import Model, resolve_model
from mammotex.options import LoggingOptions, expand_options, resolve_options
from mammotex.recipes.schema import PluginLike
from mammotex.segmentation.measurements import Measurements
from mammotex.storage.paths import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_PREVIEW_SIDE = 480


class _RetainedMasks(NamedTuple):
    """What a `Finding` keeps of the pipeline's intermediates, which are far larger."""

    masks: Masks
    transform: ImageTransform
    preview: tuple[np.ndarray, np.ndarray]


@dataclass(repr=False, eq=False)
class Finding:
    """The result of `analyse`.

    Attributes
    ----------
    status
        "ok", "unclassified", "skipped" or "failed", as in `predict`.
    reason, reason_code
        Why the image has that status or has no areas: a message, and a code for programs.
    flags
        The quality flags.
    predicted
        The most probable class, or "" if the image gets none.
    probabilities
        The probability of each class, from fatty to dense; empty if the image gets no class.
    percent_density, breast_cm2, dense_cm2
        None if the image was not measured. The areas are also None without a pixel size.
    """

    status: str
    reason: str
    reason_code: str
    flags: list[str]
    predicted: str
    probabilities: dict[str, float]
    percent_density: float | None
    breast_cm2: float | None
    dense_cm2: float | None
    _classes: list[str] = field(default_factory=list)
    _retained: _RetainedMasks | None = None

    @cached_property
    def labels(self) -> np.ndarray | None:
        """The uint8 label map in the input's size and orientation, or None if it was not measured:
        0 background, 1 fat, 2 dense and 3 pectoral."""
        if self._retained is None:
            return None
        return self._retained.transform.restore_label_map(self._retained.masks)

    def to_dict(self) -> Row:
        """Return one row, with the column names of `images.csv`."""
        return {
            **{name: getattr(self, name) for name in ("status", "reason", "reason_code")},
            "flags": " ".join(self.flags),
            "predicted": self.predicted,
            **{f"p_{name}": self.probabilities.get(name) for name in self._classes},
            **{name: getattr(self, name) for name in Measurements._fields},
        }

    def to_frame(self) -> DataFrame:
        """Return `to_dict()` as a pandas DataFrame."""
        return Result([self.to_dict()]).to_frame()

    def plot(self) -> Figure:
        """Draw the breast, its masks, and the probabilities or the reason why there are none."""
        from mammotex.report.image_result import draw_image_result

        images = self._render_images()
        return draw_image_result(self._format_title(), self.reason, images, self.probabilities)

    def _render_images(self) -> list[np.ndarray]:
        """Return the breast without and with its masks."""
        if self._retained is None:
            return []
        return [self._retained.preview[0], draw_overlay(*self._retained.preview)]

    def _format_title(self) -> str:
        title = f"class {self.predicted}" if self.predicted else self.status
        if self.percent_density is None:
            return title
        return f"{title}, {self.percent_density:.1f}% dense"

    def __repr__(self) -> str:
        return f"<Finding: {self._format_title()}{'. ' + self.reason if self.reason else ''}>"

    def _repr_html_(self) -> str:
        row = {k: v for k, v in self.to_dict().items() if k != "reason" and v not in (None, "")}
        html = render_result(f"Finding: {self._format_title()}", row, [self.reason], {})
        for image in self._render_images():
            bgr = image if image.ndim == 2 else image[..., ::-1]
            data = base64.b64encode(cv2.imencode(".jpg", bgr)[1].tobytes()).decode()
            html += f'<img style="display: inline" alt="" src="data:image/jpeg;base64,{data}">'
        return html


@expand_options
def analyse(
    image: ImageLike,
    model: Model | PathLike | None = None,
    pixel_mm: float | None = None,
    *,
    bit_depth: int | None = None,
    view: str | None = None,
    dense_tissue: PluginLike | None = None,
    **options: Unpack[LoggingOptions],
) -> Finding:
    """Classify, measure and segment one image, without writing files or starting workers.

    Parameters
    ----------
    image
        A path, a pydicom Dataset, a `Mammogram`, or an array of the values that an image file
        would hold, with dense tissue bright.
    model
        A model or its file, which is loaded once; by default, the built-in one.
    pixel_mm
        The pixel size in mm, if the image specifies none.
    bit_depth
        The bit depth, if the image specifies no window.
    view
        The image's view, such as "CC" or "MLO", as in a manifest.
    dense_tissue
        The estimator for the measurements; by default, the default recipe's.

    Returns
    -------
    Finding
        The same values as `predict`. An image that cannot be used gets a status and a reason.

    Examples
    --------
    >>> import mammotex, numpy as np
    >>> finding = mammotex.analyse(mammotex.phantom())
    >>> finding.labels.shape, finding.percent_density > 0
    ((500, 350), True)
    >>> mammotex.analyse(np.zeros((500, 350))).reason_code
    'blank'
    """
    resolved = resolve_options({"pixel_mm": pixel_mm, "bit_depth": bit_depth})
    if view and not parse_view(view):
        raise UsageError(f"The view '{view}' is unknown. Pass 'CC' or 'MLO', or leave it out.")
    if image is None:
        raise ImageError("The image is None. Check that it was read, or pass its path.")
    loaded = resolve_model(model if isinstance(model, Model) else _get_model(model), dense_tissue)
    job = create_job(loaded.pipelines, resolved, with_intermediates=True)
    result = process_image(job, ImageRecord(Path(), view=parse_view(view or "")), image)
    result = loaded.classify(log_result(result, "The image"))

    output, retained = result.output, None
    if output.intermediates:
        mammogram, masks, _, _ = output.intermediates
        preview = render_preview(mammogram, masks, _PREVIEW_SIDE)
        retained = _RetainedMasks(masks, mammogram.transform, preview)
    row = build_class_columns(loaded.classes, result.probabilities)
    return Finding(
        **output.status.to_columns(),  # type: ignore[arg-type]
        flags=list(output.flags),
        predicted=row["predicted"],
        probabilities={name: row[f"p_{name}"] for name in loaded.classes if row["predicted"]},
        **build_measurement_columns(output.measurements),
        _classes=loaded.classes,
        _retained=retained,
    )


def _get_model(path: PathLike | None) -> Model:
    """Return the model at `path`. It is reloaded only if its file has changed."""
    file = Path(path).absolute() if path else None
    if file is None or not file.is_file():
        return _load_model_cached(file)
    status = file.stat()
    return _load_model_cached(file, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=4)
def _load_model_cached(path: Path | None, file_version: object = None) -> Model:
    return resolve_model(path)
