"""Detecting images that occur more than once in a batch."""

from mammotex.batch.results import ImageResult
from mammotex.data.records import ImageRecord
from mammotex.imaging.fingerprint import is_near_duplicate
from mammotex.status import Reason, Status

SAME_PIXELS_FLAG = "same-pixels"


class DuplicateDetector:
    """Keeps the first usable copy of an image, and skips later ones.

    A duplicate has the same pixels and mask, and also the same SOPInstanceUID or patient. Ids
    alone are not enough, because anonymisers repeat them. Images with equal pixels that are not
    known to be one patient's are kept, and their indices are added to `same_pixel_indices`.
    """

    def __init__(self) -> None:
        self.same_pixel_indices: set[int] = set()
        self._indices_by_content: dict[tuple[str, ...], int] = {}
        self._first_by_instance: dict[tuple[str, ...], tuple[int, bytes]] = {}
        self._first_by_pixels: dict[str, tuple[int, ImageRecord]] = {}

    def skip_if_duplicate(self, index: int, result: ImageResult) -> ImageResult:
        if not result.outputs[0].status.is_ok:
            return result
        if match := self._match_pixels(index, result) or self._match_instance(index, result):
            message = f"The image is a duplicate, with the same {match}."
            return result.with_status(Status("skipped", Reason.DUPLICATE, message))
        self._record_same_pixels(index, result)
        return result

    def _match_pixels(self, index: int, result: ImageResult) -> str:
        ids = {"SOPInstanceUID": result.instance_id, "patient": result.record.patient_id}
        content = result.outputs[0].pixel_digest, str(result.record.mask)
        keys = {name: (name, value, *content) for name, value in ids.items() if value}
        for name, key in keys.items():
            if key in self._indices_by_content:
                return f"{name} and pixels as row {self._indices_by_content[key] + 1}"
        self._indices_by_content |= dict.fromkeys(keys.values(), index)
        return ""

    def _match_instance(self, index: int, result: ImageResult) -> str:
        """Match by fingerprint, because two compressions of one image differ in their pixels."""
        if not result.instance_id:
            return ""
        record, fingerprint = result.record, result.outputs[0].fingerprint
        key = (
            result.instance_id,
            record.patient_id,
            record.laterality,
            record.view,
            str(record.mask),
        )
        first_index, first_fingerprint = self._first_by_instance.setdefault(
            key, (index, fingerprint)
        )
        if first_index != index and is_near_duplicate(fingerprint, first_fingerprint):
            return f"SOPInstanceUID and content as row {first_index + 1}"
        return ""

    def _record_same_pixels(self, index: int, result: ImageResult) -> None:
        record, digest = result.record, result.outputs[0].pixel_digest
        first_index, first = self._first_by_pixels.setdefault(digest, (index, record))
        is_same_file = (first.path, first.patient_id) == (record.path, record.patient_id)
        if first_index != index and not (is_same_file and first.mask != record.mask):
            self.same_pixel_indices |= {first_index, index}
