"""The status of an image: a reason code for programs, and a message for users."""

from enum import StrEnum
from typing import Literal, NamedTuple

type StatusName = Literal["ok", "unclassified", "skipped", "failed"]

STATUS_NAMES: tuple[StatusName, ...] = ("ok", "unclassified", "skipped", "failed")


class Reason(StrEnum):
    """The values of the `reason_code` column. Users store them, so they must not change."""

    # The manifest and the options
    EXCLUDED = "excluded"
    OTHER_VIEW = "other-view"
    NO_LABEL = "no-label"
    MISSING_VALUE = "missing-value"
    INVALID_VALUE = "invalid-value"
    DUPLICATE = "duplicate"
    MISSING_FILE = "missing-file"
    INVALID_PATH = "invalid-path"

    # The file
    NOT_AN_IMAGE = "not-an-image"
    UNREADABLE_FILE = "unreadable-file"
    CORRUPT_FILE = "corrupt-file"
    UNSUPPORTED_FORMAT = "unsupported-format"
    COLOUR_IMAGE = "colour-image"
    INVALID_PIXELS = "invalid-pixels"
    BIT_DEPTH_EXCEEDED = "bit-depth-exceeded"
    TOO_LARGE = "too-large"
    INVALID_MASK = "invalid-mask"

    # The DICOM header, or the manifest's view and implant columns
    NOT_A_MAMMOGRAM = "not-a-mammogram"
    MULTI_FRAME = "multi-frame"
    TOMOSYNTHESIS = "tomosynthesis"
    SYNTHETIC_2D = "synthetic-2d"
    FOR_PROCESSING = "for-processing"
    BIOPSY = "biopsy"
    CONTRAST_ENHANCED = "contrast-enhanced"
    QUALITY_CONTROL = "quality-control"
    SPOT_VIEW = "spot-view"
    MAGNIFIED_VIEW = "magnified-view"
    PARTIAL_VIEW = "partial-view"
    IMPLANT = "implant"

    # The pixels
    TOO_SMALL = "too-small"
    BLANK = "blank"
    NOT_A_BREAST = "not-a-breast"
    SEVERAL_BREASTS = "several-breasts"
    UNKNOWN_ORIENTATION = "unknown-orientation"
    EMPTY_MASK = "empty-mask"
    NO_PIXEL_SIZE = "no-pixel-size"
    IMPLAUSIBLE_PIXEL_SIZE = "implausible-pixel-size"
    OUT_OF_RANGE = "out-of-range"

    # Plugins and workers
    UNSUITABLE = "unsuitable"
    IMAGE_ERROR = "image-error"
    PLUGIN_ERROR = "plugin-error"
    UNEXPECTED_ERROR = "unexpected-error"
    TIMEOUT = "timeout"
    WORKER_CRASHED = "worker-crashed"

    # A row of exams.csv or women.csv
    NO_USABLE_VIEW = "no-usable-view"


class Status(NamedTuple):
    """The columns `status`, `reason_code` and `reason` of a result table.

    Code branches on `name` and `reason_code`, never on `message`. An "ok" status has a reason only
    if the image gets no areas.
    """

    name: StatusName = "ok"
    reason_code: str = ""
    message: str = ""

    @property
    def is_ok(self) -> bool:
        return self.name == "ok"

    def to_columns(self) -> dict[str, str]:
        return {"status": self.name, "reason": self.message, "reason_code": str(self.reason_code)}


OK = Status()
