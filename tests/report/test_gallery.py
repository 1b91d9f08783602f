"""Which thumbnails a batch report shows."""

from pathlib import Path

import numpy as np
import pytest

import mammotex
from mammotex.batch.previews import NO_PREVIEWS, Previews
from mammotex.batch.results import ImageResult
from mammotex.data.records import ImageRecord
from mammotex.report.gallery import Gallery
from mammotex.results import PipelineResult
from mammotex.status import Status


def test_full_gallery_retains_least_reliable_images():
    gallery = Gallery(4)
    cases = [("ok", (), 0.9), ("ok", ("enlarged",), 0.8), ("ok", (), 0.5)]
    cases += [("ok", ("muscle-unclear",), 0.99), ("unclassified", (), 1)]
    for index, (status_name, flags, probability) in enumerate(cases):
        result = ImageResult(
            ImageRecord(Path()),
            (PipelineResult(Status(status_name), flags),),
            Previews(thumbnail=b"."),
            probabilities=np.array([probability, 1 - probability]),
        )
        assert gallery.take_previews(index, result).previews == NO_PREVIEWS
    assert [thumbnail.image_index for thumbnail in gallery.sort_thumbnails()] == [4, 3, 2, 1]


@pytest.mark.parametrize("command", ["predict", "segment"])
@pytest.mark.parametrize(("report_all", "expected_count"), [(False, 2), (True, 3)])
def test_truncated_report_mentions_report_all(
    cohort, tmp_path, monkeypatch, command, report_all, expected_count
):
    monkeypatch.setattr(f"mammotex.api.{command}.MAX_THUMBNAILS", 2)
    paths = sorted(cohort.parent.glob("*.png"))[:3]
    getattr(mammotex, command)(paths, out=tmp_path, report_all=report_all)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") == expected_count
    assert ("--report-all" in page) != report_all
