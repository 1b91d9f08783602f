"""The result for one input of a batch."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mammotex.batch.previews import NO_PREVIEWS, Previews
from mammotex.data.identity import ImageIdentity
from mammotex.data.records import ImageRecord
from mammotex.results import PipelineResult
from mammotex.status import Status


@dataclass(frozen=True, slots=True, eq=False)
class ImageResult:
    """One input's record, completed from its header, and the result of each pipeline.

    Attributes
    ----------
    outputs
        One for each pipeline, or a single one if the image was rejected before any pipeline ran.
    previews
        Rendered from the first pipeline's masks.
    scanner, visit
        As in `ImageReader`. `visit` is never written to any output.
    file_digest, mask_digest
        The hashes of the bytes that were decoded, or empty for a file that was not.
    probabilities
        The class probabilities, once a model has classified the image.
    log
        Messages for the parent process to log. It is empty unless logging is enabled.
    """

    record: ImageRecord
    outputs: tuple[PipelineResult, ...] = ()
    previews: Previews = NO_PREVIEWS
    instance_id: str = ""
    scanner: str = ""
    visit: str = ""
    file_digest: str = ""
    mask_digest: str = ""
    probabilities: np.ndarray | None = None
    log: tuple[str, ...] = ()

    @property
    def output(self) -> PipelineResult:
        """The output that the tables show: the first that is not "ok", or else the first."""
        return next((o for o in self.outputs if not o.status.is_ok), self.outputs[0])

    @property
    def status(self) -> Status:
        return self.output.status

    @property
    def identity(self) -> ImageIdentity:
        first = self.outputs[0]
        hashes = first.pixel_digest, first.fingerprint
        return ImageIdentity(
            self.record, self.instance_id, self.visit, *hashes, self.output.is_measured
        )

    def with_status(self, status: Status) -> Self:
        """Return the result of a rejected image, which has no measurements and no previews."""
        return replace(self, outputs=(PipelineResult(status),), previews=NO_PREVIEWS)

    def with_first_output(self, **changes: Any) -> Self:
        """Return the result with these fields of its first output replaced."""
        return replace(self, outputs=(replace(self.outputs[0], **changes), *self.outputs[1:]))
