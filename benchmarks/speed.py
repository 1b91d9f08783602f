"""Regenerates docs/performance.md: python -m benchmarks.speed [SECTION...]"""

import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import mammotex
from benchmarks import batches, kernels, scale, windows, workflows
from benchmarks.pages import regenerate_page
from mammotex.runtime import count_cores

BASELINE_PACKAGES = (
    "scikit-image",
    "fastlbp",
    "numba",
    "nyxus",
    "pyradiomics",
    "scikit-learn",
    "pydicom",
    "python-gdcm",
)


def describe_machine() -> str:
    cpu_info = dict(re.findall(r"(?m)^(\w[\w ]*\w)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    name, family, model = (cpu_info.get(key, "?") for key in ("model name", "cpu family", "model"))
    versions = ", ".join(f"{package} {version(package)}" for package in BASELINE_PACKAGES)
    version_command = ["Rscript", "-e", "cat(format(packageVersion('spatstat.explore')))"]
    return (
        f"Measured on an {name} (family {family}, model {model}) with {count_cores()} cores, "
        f"whose back ends are {', '.join(mammotex.backends())}.\n"
        f"Python {platform.python_version()}, {versions}, "
        f"spatstat.explore {subprocess.check_output(version_command, text=True)}."
    )


SECTIONS = {
    "machine": describe_machine,
    "histograms": kernels.measure_histograms,
    "drop_in": kernels.measure_local_binary_pattern,
    "k_spectrum": kernels.measure_k_spectrum,
    "variations": kernels.measure_variations,
    "encodings": kernels.measure_encodings,
    "matrices": windows.measure_matrix_features,
    "sliding": windows.measure_sliding_histograms,
    "predict_command": batches.measure_predict_command,
    "jpeg_2000": batches.measure_jpeg_2000,
    "in_memory": batches.measure_array_input,
    "threads": workflows.measure_parallel_speedup,
    "tuning": workflows.measure_tuning,
    "dicom": workflows.measure_dicom,
    "commands": workflows.measure_commands,
    "start_up": workflows.measure_startup,
    "large_image": scale.measure_large_image,
    "large_batch": scale.measure_large_batch,
    "many_rows": scale.measure_large_training_set,
    "cluster": scale.measure_cluster,
}

if __name__ == "__main__":
    regenerate_page("performance.md", SECTIONS)
