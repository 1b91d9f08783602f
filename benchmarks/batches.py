"""The time of `predict` on one core, and of JPEG 2000 decoding and `analyse` for comparison."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import imagecodecs
import pydicom
from pydicom.encaps import get_frame

import mammotex
from benchmarks.inputs import SCRATCH_DIRECTORY
from benchmarks.pages import format_table, get_data_path
from benchmarks.timing import format_duration, format_ratio, measure_best_times

BATCH_SIZE, COPY_COUNT = 160, 15


def _run_on_one_core(*arguments: object) -> None:
    """Run a mammotex command that is pinned to the first core, without the cache."""
    options = "--no-cache", "-j", 1, "-o", SCRATCH_DIRECTORY / "batch"
    command = "taskset", "-c", 0, sys.executable, "-m", "mammotex", *arguments, *options
    subprocess.run(list(map(str, command)), capture_output=True, check=True)


def _list_rsna_images() -> list[Path]:
    return sorted(get_data_path("rsna/images").glob("*.jpg"))[::9][:BATCH_SIZE]


def measure_predict_command() -> str:
    mias_films = sorted(get_data_path("mias").glob("*.png"))[:BATCH_SIZE]
    jobs = {
        f"{BATCH_SIZE} of RSNA's 640-row images, each": (_list_rsna_images(), 0.41),
        f"{BATCH_SIZE} MIAS films, each": (mias_films, 0.2),
        "One RSNA image": (_list_rsna_images()[:1], 0.41),
        "One MIAS film": ([get_data_path("mias/mdb100.png")], 0.2),
    }
    rows = []
    for title, (files, pixel_mm) in jobs.items():
        predict = partial(_run_on_one_core, "predict", *files, "--pixel-mm", pixel_mm)
        (seconds,) = measure_best_times(predict, rounds=2 if len(files) > 1 else 8)
        rows.append([title, format_duration(seconds / len(files))])
    return format_table(["`predict`, with start-up and the report", "Time"], rows)


def measure_jpeg_2000() -> str:
    originals = sorted(get_data_path("dicom").glob("rsna_*"))
    (directory := SCRATCH_DIRECTORY / "jpeg-2000").mkdir()
    codestreams = []
    for file_number, original in enumerate(originals, start=1):
        dataset = pydicom.dcmread(original)
        codestreams.append(get_frame(dataset.PixelData, 0))
        for copy_index in range(COPY_COUNT):
            dataset.PatientID = f"{file_number}-{copy_index}"
            dataset.SOPInstanceUID = f"1.{file_number}.{copy_index}"
            dataset.save_as(directory / dataset.PatientID)
    decode_time, *predict_times = measure_best_times(
        lambda: [imagecodecs.jpeg2k_decode(stream, numthreads=1) for stream in codestreams],
        partial(mammotex.predict, directory, jobs=1, cache=False, progress=False),
        partial(_run_on_one_core, "predict", directory),
    )
    decode_time /= len(originals)
    rows = [["imagecodecs: decoding in full", format_duration(decode_time), ""]]
    titles = "Python", "Command line, with start-up and the report"
    for title, seconds in zip(titles, predict_times, strict=True):
        image_time = seconds / COPY_COUNT / len(originals)
        speedup = format_ratio(decode_time, image_time)
        rows.append([f"`predict`: {title}", format_duration(image_time), f"**{speedup}**"])
    return format_table(["Work", "Time an image", "Against decoding"], rows)


def measure_array_input() -> str:
    files = _list_rsna_images()
    arrays = [mammotex.read_mammogram(file).pixels.astype("uint8") for file in files]
    with mammotex.kernels(threads=1):
        times = measure_best_times(
            lambda: [mammotex.analyse(array) for array in arrays],
            partial(mammotex.predict, files, jobs=1, cache=False, progress=False),
            rounds=2,
        )
    analyse_time, predict_time = (format_duration(seconds / len(files)) for seconds in times)
    return (
        f"`analyse` takes {analyse_time} on an array of 640 rows. The same image in a batch of "
        f"`predict`, without a report, takes {predict_time}."
    )
