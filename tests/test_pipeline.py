"""The recipe names every step that changes or rejects a decoded image."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mammotex
from factories import make_breast_pixels, read_table, write_dicom, write_image, write_table
from mammotex.networks import outline
from mammotex.recipes.preprocess import STANDARD_PREPROCESSORS

UNPROCESSED = {
    "preprocess": [],
    "segmenter": "full-image",
    "features": [{"median": False, "topologies": [{"name": "circle", "radius": 2, "points": 8}]}],
}


@pytest.fixture
def register():
    """Register a function as the preprocessor `custom`, for the duration of a test."""

    def register_function(function):
        class Custom:
            def __init__(self, amount=1):
                self.amount = amount

            def process_image(self, mammogram):
                return function(mammogram, self.amount)

        mammotex.register(name="test", preprocessors={"custom": Custom})

    yield register_function
    mammotex.unregister("test")


def get_step_names(recipe):
    return tuple(step["name"] for step in recipe.preprocess)


@pytest.mark.parametrize(
    "pixels",
    [
        np.random.default_rng(0).integers(0, 256, (60, 45), np.uint8),
        np.pad(make_breast_pixels()[:, ::-1], 20),
        np.zeros((30, 30), np.uint8),
        np.arange(7, dtype=np.uint8)[np.newaxis],
    ],
    ids=["noise", "padded-and-flipped", "blank", "one-row"],
)
def test_unprocessed_features_equal_the_operator_histogram(tmp_path, pixels):
    counts = mammotex.Operator(mammotex.Circle(2, 8), mammotex.LQP(), "riu2").histogram(pixels)
    result = mammotex.extract(write_image(tmp_path / "a.png", pixels), UNPROCESSED, pixel_mm=0.05)
    assert (result.images[0]["status"], result.images[0]["flags"]) == ("ok", "")
    assert np.array_equal(result.features[0], counts.ravel() / pixels.size)


def test_header_rotation_is_applied_only_by_its_preprocessor(tmp_path):
    class Shape:
        def describe(self, region):
            return {"rows": len(region.image)}

    path = write_dicom(tmp_path / "a.dcm", make_breast_pixels(), PatientOrientation=["F", "P"])
    recipe = UNPROCESSED | {"features": [{"descriptors": "shape"}]}
    name = mammotex.register(descriptors={"shape": Shape})
    try:
        unrotated = mammotex.extract(path, recipe).features
        rotated = mammotex.extract(path, recipe | {"preprocess": ["rotate-by-header"]}).features
    finally:
        mammotex.unregister(name)
    assert (unrotated.item(), rotated.item()) == make_breast_pixels().shape


def test_window_positions_are_on_the_file_grid_after_header_rotation(tmp_path):
    pixels = np.ascontiguousarray(np.rot90(make_breast_pixels()))
    path = write_dicom(tmp_path / "a.dcm", pixels, PatientOrientation=["F", "P"])
    windows = mammotex.extract(path, "radiomics", settings={"lattice_mm": 20}, windows=True).windows
    assert len(windows) > 10
    assert all(pixels[int(row["window_y"]), int(row["window_x"])] for row in windows)


@pytest.mark.parametrize("name", mammotex.list_recipes()["recipes"])
def test_built_in_recipes_name_the_standard_preprocessors(cli, name):
    assert get_step_names(mammotex.load_recipe(name)) == STANDARD_PREPROCESSORS
    assert '"reject-non-breast"' in cli("recipes", name)


def test_overrides_add_remove_and_configure_preprocessors(register):
    register(lambda mammogram, amount: mammogram)
    settings = [
        "preprocess=[standard,custom]",
        "preprocess.remove-text=none",
        "preprocess.amount=3",
    ]
    recipe = mammotex.load_recipe(settings=settings)
    kept = [name for name in STANDARD_PREPROCESSORS if name != "remove-text"]
    assert get_step_names(recipe) == (*kept, "custom")
    assert recipe.preprocess[-1] == {"name": "custom", "amount": 3}
    with pytest.raises(mammotex.RecipeError, match="remove-txt"):
        mammotex.load_recipe(settings=["preprocess.remove-txt=none"])


def test_tidy_is_migrated_to_the_preprocess_list():
    untidied = mammotex.load_recipe({"tidy": False, "features": [{"descriptors": "density"}]})
    removed = set(STANDARD_PREPROCESSORS) - set(get_step_names(untidied))
    assert removed == {"blacken-padding", "remove-lines", "remove-text"}
    assert get_step_names(mammotex.load_recipe(untidied, ["tidy=true"])) == STANDARD_PREPROCESSORS
    assert "tidy" not in untidied.table()


def test_masks_leave_through_the_transform_of_a_plugin(tmp_path, register):
    register(lambda mammogram, _: mammogram.crop(np.s_[10:50], np.s_[5:30]).rotate(1).flip())
    path = write_image(tmp_path / "in/a.png", make_breast_pixels())
    recipe = UNPROCESSED | {"preprocess": ["custom"]}
    (row,) = mammotex.segment(path, tmp_path / "out", recipe=recipe, pixel_mm=1).images
    expected = np.zeros(make_breast_pixels().shape, np.uint8)
    expected[10:50, 5:30] = 1
    assert np.array_equal(Image.open(row["mask"]), expected)
    assert row["breast_cm2"] == 10


def test_plugin_status_and_flags_reach_the_table(tmp_path, register):
    def reject_small(mammogram, _):
        if mammogram.pixels.size < 100:
            raise mammotex.Unsuitable("Too few pixels.", "few-pixels")
        return replace(mammogram, flags=("checked",))

    register(reject_small)
    paths = [write_image(tmp_path / f"{n}.png", np.ones((n, n), np.uint8)) for n in (5, 20)]
    small, large = mammotex.extract(paths, UNPROCESSED | {"preprocess": ["custom"]}).images
    assert (small["status"], small["reason_code"]) == ("skipped", "few-pixels")
    assert (large["status"], large["flags"]) == ("ok", "checked")


def test_preprocessor_may_reject_the_probe_image(cohort, register):
    def keep_cc_views(mammogram, _):
        if mammogram.view != "CC":
            raise mammotex.Unsuitable("Not a CC view.")
        return mammogram

    register(keep_cc_views)
    rows = mammotex.extract(cohort, settings=["preprocess=[custom,standard]"]).images
    actual = {(row["view"], row["status"], row["reason_code"]) for row in rows}
    assert actual == {("CC", "ok", ""), ("MLO", "skipped", "unsuitable")}


@pytest.mark.parametrize(
    ("function", "value"),
    [
        (lambda m, _: m.pixels, "ndarray"),
        (lambda m, _: mammotex.Mammogram(m.pixels), "new Mammogram"),
        (lambda m, _: replace(m, pixels=m.pixels[::2]), r"\(250, 350\)"),
        (lambda m, _: replace(m, pixels=m.pixels * np.nan), "NaN"),
    ],
)
def test_contract_violation_is_raised_before_any_image_is_read(register, function, value):
    register(function)
    with pytest.raises(mammotex.PluginError, match=f"Custom.*{value}"):
        mammotex.load_recipe(settings={"preprocess": ["custom"]})


def test_in_place_plugin_does_not_change_the_callers_pixels(register):
    def halve_in_place(mammogram, _):
        mammogram.pixels[:] /= 2
        return mammogram

    register(halve_in_place)
    image, expected = mammotex.phantom(), mammotex.phantom().pixels
    recipe = UNPROCESSED | {"preprocess": ["custom"], "features": [{"descriptors": "first-order"}]}
    halved = mammotex.Features(recipe).transform([image])
    assert np.array_equal(image.pixels, expected)
    unprocessed = mammotex.Features(recipe | {"preprocess": []})
    assert np.array_equal(halved, unprocessed.transform([replace(image, pixels=expected / 2)]))


def test_cache_distinguishes_preprocessor_parameters_and_code(tmp_path, register):
    path = write_image(tmp_path / "a.png", make_breast_pixels())

    def extract_features(amount):
        recipe = UNPROCESSED | {"preprocess": [{"name": "custom", "amount": amount}]}
        return mammotex.extract(path, recipe).features.tobytes()

    register(lambda m, amount: replace(m, pixels=m.pixels / amount))
    features = [extract_features(2), extract_features(4)]
    register(lambda m, amount: replace(m, pixels=m.pixels // amount))
    assert len({*features, extract_features(4)}) == 3


def test_outline_network_runs_once_for_unchanged_pixels(monkeypatch, register):
    register(lambda mammogram, _: replace(mammogram, pixels=mammogram.pixels + 0))
    recipe = mammotex.load_recipe(settings=["preprocess=[standard,custom]"])
    transformer = mammotex.Features(recipe).fit()
    transformer.get_feature_names_out()  # runs the probe image
    names, run_network = [], outline.run_network
    monkeypatch.setattr(outline, "run_network", lambda *a: names.append(a[0]) or run_network(*a))
    transformer.transform([mammotex.phantom(seed=1)])
    assert names == ["outline_net"]


def test_model_without_preprocessing_predicts_images_that_triage_rejects(tmp_path):
    random, rows = np.random.default_rng(0), []
    for index in range(12):
        pixels = random.integers(0, 256 if index % 2 else 16, (40, 40), np.uint8)
        path = write_image(tmp_path / f"in/{index}.png", pixels)
        rows.append(
            {"path": path, "patient_id": f"id{index // 2}x{index % 2}", "label": "AB"[index % 2]}
        )
    mammotex.train(rows, UNPROCESSED, tmp_path / "m.mtx", folds=0)
    predicted = mammotex.predict(rows, tmp_path / "m.mtx").images
    assert [row["predicted"] for row in predicted] == [row["label"] for row in rows]


@pytest.mark.parametrize("is_global", [False, True])
def test_verbose_logs_each_step_and_the_decoder_error(cli, tmp_path, is_global):
    path = write_image(tmp_path / "in/good.png", make_breast_pixels())
    (tmp_path / "in/bad.png").write_bytes(path.read_bytes()[:200])
    arguments = ["predict", tmp_path / "in", "--out", tmp_path / "out"]
    verbose = cli(
        *(["--verbose", *arguments] if is_global else [*arguments, "--verbose"]), status=1
    )
    assert all(
        f"good.png: apply_preprocessor {name} " in verbose for name in STANDARD_PREPROCESSORS
    )
    assert "Traceback" in verbose and "png_decode" in verbose
    assert read_table(tmp_path / "out/images.csv")[0]["reason_code"] == "corrupt-file"
    quiet = cli(*arguments, status=1)
    assert "Traceback" not in quiet and "apply_preprocessor" not in quiet


def test_worker_steps_reach_the_callers_logging(tmp_path, caplog):
    with caplog.at_level(logging.DEBUG, "mammotex"):
        mammotex.segment(write_image(tmp_path / "a.png", make_breast_pixels()))
    assert any("segment_image outline-net" in message for message in caplog.messages)


def test_rerun_of_a_format_1_record_reports_no_change(tmp_path):
    path = write_image(tmp_path / "in/a.png", make_breast_pixels())
    mammotex.segment(
        [path, write_image(tmp_path / "in/b.png", np.zeros((99, 99), np.uint8))], tmp_path / "old"
    )
    record = json.loads((tmp_path / "old/segment.run.json").read_bytes()) | {"format": 1}
    for recipe in (record["arguments"]["recipe"], *record["recipes"]):
        recipe["tidy"] = bool(recipe.pop("preprocess"))
    (tmp_path / "old/segment.run.json").write_text(json.dumps(record), "utf-8")
    for table in (tmp_path / "old").glob("*.csv"):
        rows = [row | {"reason": "Another wording."} for row in read_table(table)]
        write_table(table, [{k: v for k, v in row.items() if k != "reason_code"} for row in rows])
    assert mammotex.rerun(tmp_path / "old", tmp_path / "new").changes == []
