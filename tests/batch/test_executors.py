"""Local runs under crashes, signals and resource limits."""

import os
import signal
import struct
import sys
import zlib
from functools import partial

import pytest

from factories import PIXEL_MM, make_breast_pixels, read_table, write_dicom, write_image
from instrumented_plugin import CRASH_PIXEL_MM, InstrumentedExtraction

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals or rlimits")


@pytest.fixture
def extraction(tmp_path):
    return InstrumentedExtraction(tmp_path)


def make_limit_setter(limit_name, max_bytes):
    """Return a `preexec_fn` that sets the resource limit `limit_name`."""
    import resource

    return partial(resource.setrlimit, getattr(resource, limit_name), (max_bytes, max_bytes))


@posix_only
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_interrupted_run_resumes_with_unfinished_images(
    extraction, cli, cohort, cache_directory, tmp_path, signal_name
):
    extraction.enable_delay()
    # A shell's background jobs inherit an ignored SIGINT.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = extraction.start_process(cohort, "resumed.csv", "-j", "2", preexec_fn=restore_sigint)
    extraction.wait_for_calls(8)
    os.killpg(process.pid, signal.Signals[signal_name])
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert not (tmp_path / "resumed.csv").exists()

    extraction.disable_delay()
    previous_call_count = extraction.get_call_count()
    cached_count = len(list(cache_directory.glob("*/[!.]*")))
    cli(*extraction.build_arguments(cohort, "resumed.csv"))
    assert 0 < extraction.get_call_count() - previous_call_count == 30 - cached_count <= 24
    cli(*extraction.build_arguments(cohort, "uncached.csv", "--no-cache"))
    assert read_table(tmp_path / "resumed.csv") == read_table(tmp_path / "uncached.csv")


@posix_only
def test_failed_write_preserves_previous_table(extraction, cli, cohort, tmp_path):
    cli(*extraction.build_arguments(cohort.parent / "000L.png", "table.csv"))
    expected = (tmp_path / "table.csv").read_bytes()
    set_limit = make_limit_setter("RLIMIT_FSIZE", 1000)
    process = extraction.start_process(cohort, "table.csv", preexec_fn=set_limit)
    stderr = process.communicate(timeout=60)[1]
    assert stderr.startswith("Error: ") and "table.csv" in stderr
    assert (process.returncode, (tmp_path / "table.csv").read_bytes()) == (1, expected)
    assert not list(tmp_path.glob(".*.part"))


@pytest.mark.parametrize("jobs", [1, 2])
def test_worker_crash_fails_one_image_and_names_running_plugin(extraction, cli, tmp_path, jobs):
    for index in range(6):
        spacing = [CRASH_PIXEL_MM if index == 2 else PIXEL_MM] * 2
        pixels = make_breast_pixels(seed=index)
        write_dicom(tmp_path / f"in/{index}", pixels, ImagerPixelSpacing=spacing)
    output = cli(*extraction.build_arguments(tmp_path / "in", "table.csv", "-j", jobs), status=1)
    rows = read_table(tmp_path / "table.csv")
    assert [row["status"] for row in rows] == ["ok", "ok", "failed", "ok", "ok", "ok"]
    assert rows[2]["reason_code"] == "worker-crashed"
    assert all(name in rows[2]["reason"] for name in ("'instrumented'", "instrumented.py"))
    assert rows[2]["reason"] in output


@posix_only
def test_oversized_header_is_rejected_before_allocation(extraction, tmp_path):
    write_dicom(tmp_path / "in/a", make_breast_pixels(), Rows=65535, Columns=65535)
    (tmp_path / "in/b.pgm").write_bytes(b"P5 900000 900000 255\n")
    png_path = write_image(tmp_path / "in/c.png", make_breast_pixels())
    content = png_path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 10**5, 10**5) + content[24:29]
    checksum = struct.pack(">I", zlib.crc32(header))
    png_path.write_bytes(content[:12] + header + checksum + content[33:])
    set_limit = make_limit_setter("RLIMIT_DATA", 2**31)
    process = extraction.start_process(tmp_path / "in", "table.csv", preexec_fn=set_limit)
    process.communicate(timeout=60)
    assert [row["reason_code"] for row in read_table(tmp_path / "table.csv")] == ["too-large"] * 3
