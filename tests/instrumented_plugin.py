"""Runs of `extract` with a descriptor that reports its calls to the test process."""

import subprocess
import sys
import time

CRASH_PIXEL_MM = 0.9
# The descriptor appends a byte to LOG_PATH for each image. It sleeps while DELAY_PATH exists, and
# aborts its process for an image with CRASH_PIXEL_MM.
PLUGIN_SOURCE = """
import os, time
import mammotex

class Instrumented:
    def describe(self, region):
        if region.pixel_mm != 0.4:  # the probe image's
            with open(LOG_PATH, "a") as log:
                log.write(".")
            time.sleep(0.1 * os.path.exists(DELAY_PATH))
            if region.pixel_mm == CRASH_PIXEL_MM:
                os.abort()
        return {"mean": region.image.mean()}

@mammotex.hookimpl
def mammotex_descriptors():
    return {"instrumented": Instrumented}
"""


class InstrumentedExtraction:
    """Writes the plugin and its recipe to `directory`, which also gets the output tables."""

    def __init__(self, directory):
        self.directory = directory
        self._log_path, self._delay_path = directory / "calls.log", directory / "delay"
        self._plugin_path = directory / "instrumented.py"
        self._recipe_path = directory / "instrumented.toml"
        self._log_path.touch()
        constants = {
            "LOG_PATH": str(self._log_path),
            "DELAY_PATH": str(self._delay_path),
            "CRASH_PIXEL_MM": CRASH_PIXEL_MM,
        }
        header = "".join(f"{name} = {value!r}\n" for name, value in constants.items())
        self._plugin_path.write_text(header + PLUGIN_SOURCE, encoding="utf-8")
        self._recipe_path.write_text("[[features]]\ndescriptors = ['instrumented']")

    def build_arguments(self, source, output_name, *options):
        plugin_options = ["--plugin", self._plugin_path, "--recipe", self._recipe_path]
        return ["extract", source, *plugin_options, "--out", self.directory / output_name, *options]

    def start_process(self, *arguments, **popen_options):
        """Start the command in its own process group. `arguments` are for `build_arguments`."""
        return subprocess.Popen(
            [sys.executable, "-m", "mammotex", *self.build_arguments(*arguments)],
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
            **popen_options,
        )

    def enable_delay(self):
        self._delay_path.touch()

    def disable_delay(self):
        self._delay_path.unlink()

    def get_call_count(self):
        return self._log_path.stat().st_size

    def wait_for_calls(self, call_count, timeout=60):
        deadline = time.monotonic() + timeout
        while self.get_call_count() < call_count:
            assert time.monotonic() < deadline, f"Fewer than {call_count} calls in {timeout} s."
            time.sleep(0.01)
