"""Which results the cache reuses."""

import os

import pytest

import mammotex
from factories import make_breast_pixels, read_table, write_image
from instrumented_plugin import InstrumentedExtraction


@pytest.fixture
def extraction(tmp_path):
    return InstrumentedExtraction(tmp_path)


def test_only_missing_or_corrupt_entries_are_computed(
    extraction, cli, cohort, cache_directory, tmp_path
):
    cli(*extraction.build_arguments(cohort, "first.csv"))
    truncated, edited, *_ = sorted(cache_directory.glob("*/[!.]*"))
    truncated.write_bytes(truncated.read_bytes()[:-9])
    assert b'"estimated"' in edited.read_bytes()
    edited.write_bytes(edited.read_bytes().replace(b'"estimated"', b'"Estimated"'))
    cli(*extraction.build_arguments(cohort, "second.csv"))
    assert extraction.get_call_count() == 32
    assert read_table(tmp_path / "first.csv") == read_table(tmp_path / "second.csv")
    cli(*extraction.build_arguments(cohort, "third.csv", "--no-cache"))
    assert extraction.get_call_count() == 62


def test_cache_key_depends_on_content_and_pixel_size(tmp_path):
    def measure_area(seed, pixel_mm):
        path = write_image(tmp_path / "a.pgm", make_breast_pixels(seed=seed))
        os.utime(path, (10**9, 10**9))
        return mammotex.segment(path, pixel_mm=pixel_mm).images[0]["breast_cm2"]

    assert len({measure_area(0, 0.8), measure_area(1, 0.8), measure_area(0, 0.7)}) == 3


def test_concurrent_runs_share_cache(extraction, cohort, tmp_path):
    processes = [extraction.start_process(cohort, name) for name in ("a.csv", "b.csv")]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert read_table(tmp_path / "a.csv") == read_table(tmp_path / "b.csv")
