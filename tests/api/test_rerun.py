"""`rerun` reproduces the tables from any working directory, or reports what has changed."""

import shutil
from pathlib import Path

import pandas
import pytest

import mammotex
from factories import make_breast_pixels, write_image
from mammotex.api.rerun import UNCHANGED_NOTE
from mammotex.errors import DataError, UsageError
from mammotex.plugins.provenance import hash_plugin
from mammotex.plugins.registry import PluginEntry

PLUGIN_SOURCE = """
import mammotex

class LowerHalf:
    def find(self, mammogram, masks):
        dense = masks.breast.copy()
        dense[: len(dense) // 2] = False
        return dense

@mammotex.hookimpl
def mammotex_dense_tissue():
    return {"half": LowerHalf}
"""


@pytest.fixture(autouse=True)
def working_directory(cohort, tmp_path, monkeypatch):
    shutil.copytree(cohort.parent, tmp_path / "study/in")
    monkeypatch.chdir(tmp_path / "study")


def read_manifest(row_count=3):
    return pandas.read_csv("in/manifest.csv").head(row_count).assign(age=50.5)


RUNS = {
    "frame and model in memory": lambda model: mammotex.predict(
        read_manifest(), mammotex.load_model(model), "out", images="in"
    ),
    "generator": lambda model: mammotex.segment(Path("in").glob("000*"), "out", pixel_mm=0.7),
    "evaluate": lambda model: mammotex.evaluate(
        "in", out="out", folds=2, seed=3, view="MLO", settings={"region": "inner"}
    ),
    "compare": lambda model: mammotex.compare(
        "in", out="out", folds=2, view="CC", vary={"region": ("breast", "inner")}
    ),
    "validate": lambda model: mammotex.validate(read_manifest(12), model, "out", images="in"),
}


@pytest.mark.parametrize("run_name", RUNS)
def test_rerun_reproduces_tables_from_another_directory(run_name, model, tmp_path, monkeypatch):
    first = RUNS[run_name](model)
    monkeypatch.chdir(tmp_path)
    second = mammotex.rerun("study/out", "second")
    assert (second.changes, second.counts, Path.cwd()) == ([], first.counts, tmp_path)
    names = [sorted(file.name for file in Path(out).iterdir()) for out in ("study/out", "second")]
    assert set(names[0]) == set(names[1])
    table = next(name for name in names[0] if name in ("images.csv", "predictions.csv"))
    assert Path("second", table).read_bytes() == Path("study/out", table).read_bytes()


def test_rerun_reports_each_change(cli):
    plugin, recipe = Path("half.py"), Path("custom.toml")
    plugin.write_text(PLUGIN_SOURCE)
    recipe.write_text("extends = 'default'\ndense_tissue = 'half'")
    read_manifest().to_csv("in/subset.csv", index=False)
    cli("segment", "in/subset.csv", "--recipe", recipe, "--plugin", plugin, "-o", "out")
    mammotex.unregister(str(plugin.resolve()))
    recipe.unlink()
    assert UNCHANGED_NOTE in cli("rerun", "out", "-o", "same")

    plugin.write_text(PLUGIN_SOURCE.replace("// 2", "// 3"))
    write_image(Path("in/000L.png"), make_breast_pixels(seed=99))
    Path("in/000R.png").unlink()
    read_manifest().assign(age=51).to_csv("in/subset.csv", index=False)
    output = cli("rerun", "out", "-o", "other", status=1)
    for change in ("half.py has changed", "000L.png has changed", "000R.png is missing"):
        assert change in output and change in Path("other/changes.txt").read_text("utf-8")
    assert "subset.csv has changed" in output and "images.csv differs in 3 row(s)" in output
    assert "001L.png" not in output


def test_rerun_rejects_invalid_directory_record_or_inputs():
    with pytest.raises(UsageError, match=r"^in .*run\.json"):
        mammotex.rerun("in", "second")
    mammotex.segment("in/000L.png", "out")
    with pytest.raises(UsageError, match=r"^out .*--out"):
        mammotex.rerun("out", "out")
    Path("in/000L.png").unlink()
    with pytest.raises(UsageError, match=r"segment .*000L\.png"):
        mammotex.rerun("out", "second")
    Path("out/segment.run.json").write_text('{"format": 1}')
    with pytest.raises(DataError, match=r"segment\.run\.json"):
        mammotex.rerun("out", "second")


def test_notebook_class_is_hashed_by_its_code():
    def hash_cell(cell):
        namespace = {"__name__": "notebook"}
        exec(cell, namespace)
        return hash_plugin(PluginEntry("region", "custom", namespace["Custom"], "custom", None))

    cell = "K = 2\ndef scale(x): return [v / K for v in x]\n"
    cell += "class Custom:\n def select(self, x): return scale(x)"
    assert hash_cell(cell) == hash_cell(f"# a comment\n{cell}")
    variants = cell, cell.replace("2", "3"), cell.replace("/", "*")
    assert len(set(map(hash_cell, variants))) == 3
