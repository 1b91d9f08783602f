"""Selecting the thumbnails that a batch report shows."""

import heapq
from dataclasses import replace
from typing import NamedTuple

from mammotex.batch.previews import NO_PREVIEWS
from mammotex.batch.results import ImageResult
from mammotex.batch.tables import is_mask_quality_flag

# At about 14 KB each, this many make a file that browsers still open at once.
MAX_THUMBNAILS = 5000


class Thumbnail(NamedTuple):
    """An image's index in the batch, its JPEG, and a PNG of its label map."""

    image_index: int
    image: bytes
    labels: bytes


class _ReviewPriority(NamedTuple):
    """Sorts from the lowest priority to the highest."""

    lacks_class: bool
    is_flagged: bool
    uncertainty: float
    negated_index: int


class Gallery:
    """Keeps the thumbnails of the `limit` images that most need review, or of all for None."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._heap: list[tuple[_ReviewPriority, Thumbnail]] = []

    def take_previews(self, index: int, result: ImageResult) -> ImageResult:
        """Return `result` without its previews, so that memory does not grow with the batch."""
        if result.previews.thumbnail:
            priority = _ReviewPriority(
                not result.status.is_ok,
                any(map(is_mask_quality_flag, result.output.flags)),
                0.0 if result.probabilities is None else 1 - float(result.probabilities.max()),
                -index,
            )
            thumbnail = Thumbnail(
                index, result.previews.thumbnail, result.previews.thumbnail_labels
            )
            heapq.heappush(self._heap, (priority, thumbnail))
            if self._limit is not None and len(self._heap) > self._limit:
                heapq.heappop(self._heap)
        return replace(result, previews=NO_PREVIEWS)

    def sort_thumbnails(self) -> list[Thumbnail]:
        """Return images without a class, then those with a flagged mask, then the least certain."""
        return [thumbnail for _, thumbnail in sorted(self._heap, reverse=True)]
