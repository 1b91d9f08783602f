"""A plugin that hangs times out once per image, and is named in the reason."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import mammotex
from factories import make_breast_pixels, read_table, write_image, write_table
from mammotex.batch.timeouts import (
    Interruption,
    TimeoutTracker,
    call_or_raise_timeout,
    call_with_timeout,
)
from mammotex.errors import PluginError
from mammotex.plugins.steps import PluginStep, StepRunner

# The match backtracks indefinitely in native code, and holds the GIL meanwhile.
HANGING_PLUGIN_SOURCE = """
import re
import mammotex

class Working:
    def find(self, mammogram, masks):
        return masks.breast

class Hanging:
    def find(self, mammogram, masks):
        if mammogram.pixel_mm == 0.9:
            print("matching", flush=True)
            re.match("(a+)+b", "a" * 99)
        return masks.breast

@mammotex.hookimpl
def mammotex_dense_tissue():
    return {"working": Working, "hanging": Hanging}
"""
PLUGIN_TITLE = "region 'blocking' of the plugin custom"


@pytest.fixture
def release_event():
    """An event that is set after the test, so that threads that timed out can exit."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def blocking_step(release_event):
    """A function that runs a plugin step, which blocks until the test ends."""
    step = PluginStep("region", "blocking", PLUGIN_TITLE, release_event)
    return lambda: StepRunner()(threading.Event.wait, step)


@pytest.fixture(params=["main-thread", "other-thread"])
def call_in_thread(request):
    """Calls a function in either thread. Only the main thread on POSIX can use SIGALRM."""
    if request.param == "main-thread":
        yield lambda function, *arguments, **keywords: function(*arguments, **keywords)
        return
    executor = ThreadPoolExecutor(1)
    yield lambda *arguments, **keywords: executor.submit(*arguments, **keywords).result(60)
    executor.shutdown(wait=False)


def test_timeout_fails_one_image_and_names_running_plugin(tmp_path):
    (tmp_path / "custom.py").write_text(HANGING_PLUGIN_SOURCE)
    rows = []
    for index, pixel_mm in enumerate([0.8, 0.9, 0.8]):
        path = write_image(tmp_path / f"in/{index}.png", make_breast_pixels(seed=index))
        rows.append({"path": path, "pixel_mm": pixel_mm})
    write_table(tmp_path / "m.csv", rows)
    arguments = "segment m.csv -o out -j 1 --plugin custom.py --set dense_tissue=hanging"
    command = [sys.executable, "-m", "mammotex", *arguments.split(), "--timeout", "5"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=100)
    assert (process.returncode, process.stdout.count(b"matching")) == (1, 1)
    rows = read_table(tmp_path / "out/images.csv")
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"]
    assert rows[1]["reason_code"] == "timeout"
    assert all(name in rows[1]["reason"] for name in ("dense_tissue 'hanging'", "custom.py"))


def test_call_with_timeout_returns_running_plugin(blocking_step):
    assert call_with_timeout(0.5, blocking_step) == Interruption(True, PLUGIN_TITLE)
    assert call_with_timeout(60, lambda: 7) == 7


def test_third_timeout_of_one_plugin_stops_run():
    tracker = TimeoutTracker(120)
    for plugin in ["", "", "", "another plugin", PLUGIN_TITLE, PLUGIN_TITLE]:
        status = tracker.record_interruption(Interruption(True, plugin))
        assert (status.name, status.reason_code) == ("failed", "timeout")
        assert "120" in status.message and plugin in status.message
    with pytest.raises(PluginError, match=rf"{PLUGIN_TITLE}.* 120 .* 3 ") as caught:
        tracker.record_interruption(Interruption(True, PLUGIN_TITLE))
    assert caught.value.reason_code == "timeout"


def test_crashes_do_not_count_as_timeouts():
    tracker = TimeoutTracker(120)
    for plugin in ["", *[PLUGIN_TITLE] * 4]:
        status = tracker.record_interruption(Interruption(False, plugin))
        assert (status.name, status.reason_code) == ("failed", "worker-crashed")
        assert plugin in status.message


def test_call_or_raise_timeout_names_running_plugin(call_in_thread, blocking_step):
    with pytest.raises(PluginError, match=rf"{PLUGIN_TITLE}.* 0\.5 ") as caught:
        call_in_thread(call_or_raise_timeout, 0.5, blocking_step)
    assert caught.value.reason_code == "timeout"


def test_call_or_raise_timeout_calls_function_and_propagates_errors(call_in_thread):
    calls = []
    call_in_thread(call_or_raise_timeout, 60, lambda: calls.append("called"))
    assert calls == ["called"]
    with pytest.raises(ZeroDivisionError):
        call_in_thread(call_or_raise_timeout, 60, lambda: 1 / 0)


def test_plugin_that_catches_exceptions_still_times_out(call_in_thread, release_event):
    def wait_and_suppress_errors():
        with suppress(Exception):
            release_event.wait()

    with pytest.raises(PluginError):
        call_in_thread(call_or_raise_timeout, 0.2, wait_and_suppress_errors)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGALRM")
def test_call_or_raise_timeout_restores_signal_state(blocking_step):
    expected_handler = signal.getsignal(signal.SIGALRM)
    with pytest.raises(PluginError):
        call_or_raise_timeout(0.1, blocking_step)
    call_or_raise_timeout(60, int)
    assert signal.getsignal(signal.SIGALRM) == expected_handler
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_timeout_on_probe_image_names_running_plugin(call_in_thread, release_event, tmp_path):
    class Blocking:
        def find(self, mammogram, masks):
            release_event.wait()

    path = write_image(tmp_path / "a.png", make_breast_pixels())
    mammotex.analyse(path)  # loads the libraries, which would count towards the timeout
    plugin_name = mammotex.register(dense_tissue={"blocking": Blocking})
    try:
        with pytest.raises(PluginError, match="dense_tissue 'blocking'") as caught:
            call_in_thread(mammotex.segment, path, settings=["dense_tissue=blocking"], timeout=2)
    finally:
        mammotex.unregister(plugin_name)
    assert caught.value.reason_code == "timeout"
