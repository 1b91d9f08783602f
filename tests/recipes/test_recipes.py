"""Loading, overriding, printing and validating recipes."""

import tomllib

import pytest

import mammotex
from mammotex.errors import PluginError, RecipeError
from mammotex.recipes.defaults import format_resolved_toml, resolve_defaults
from mammotex.recipes.loading import read_recipe

BLOCK = '[[features]]\ntopologies = [{ name = "circle", radius = 2, points = 8 }]\n'


def get_feature_names(recipe):
    return mammotex.Features(recipe).get_feature_names_out()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("rampun2018", [], 280),
        ("rampun2018", ["topologies=circle-medium"], 192),
        ("li2022", [], 1312),
        ("li2022-inbreast", [], 1312),
        ("li2022:riu4-lqp", [], 656),
        ("li2022:RIU4-LQP-K", [], 656),
        ("li2022:riu2-lqp", [], 192),
        ("li2022:riu2-lbp", [], 48),
        ("li2022:riu2-lbp", ["mapping=u2"], 93 + 185 + 309),
    ],
)
def test_feature_counts_match_papers(name, settings, expected):
    assert len(set(get_feature_names(mammotex.load_recipe(name, settings)))) == expected


@pytest.mark.parametrize("ring_set", mammotex.list_recipes()["rings"])
def test_named_ring_set_gives_riu2_bins_for_each_ring(ring_set):
    recipe = mammotex.load_recipe("rampun2018", {"topologies": ring_set, "pixel_mm": 1})
    bin_count = sum(ring["points"] + 2 for ring in recipe.features[0].topologies)
    assert len(get_feature_names(recipe)) == 4 * bin_count


@pytest.mark.parametrize("name", mammotex.list_recipes()["recipes"])
def test_recipes_command_output_round_trips(cli, name):
    table = {"name": name} | tomllib.loads(cli("recipes", name))
    assert mammotex.load_recipe(table) == mammotex.load_recipe(name)


@pytest.mark.parametrize("name", mammotex.list_recipes()["recipes"])
def test_resolved_toml_round_trips(name):
    recipe = read_recipe(name)
    assert read_recipe(tomllib.loads(format_resolved_toml(recipe))) == recipe


def test_resolve_defaults_adds_parameters_that_are_neither_specified_nor_searched():
    table = resolve_defaults(read_recipe("li2022", ["region=inner"]))
    (block,) = table["features"]
    assert block["region"] == {"name": "inner", "margin_mm": 8, "by_default": ["margin_mm"]}
    assert block["descriptors"][1] == {"name": "k-spectrum", "r_max": 10}
    assert table["classifier"]["by_default"] == ["coef0", "multiclass"]
    block["region"]["margin_mm"] = 5
    assert read_recipe(table).features[0].region == {"name": "inner", "margin_mm": 5}


def test_setting_one_block_scale_clears_the_other():
    recipe = read_recipe("li2022", ["breast_pixels=9000"])
    (block,) = recipe.features
    assert (block.pixel_mm, block.breast_pixels) == (None, 9000)
    (block,) = read_recipe(recipe, ["pixel_mm=1"]).features
    assert (block.pixel_mm, block.breast_pixels) == (1, None)


def test_load_recipe_validates_searched_scikit_learn_parameters():
    with pytest.raises(PluginError, match=r"'knn'.*n_neighbors.*-1"):
        mammotex.load_recipe("li2022", ["classifier=knn", "search.classifier.n_neighbors=[3,-1]"])


def test_settings_override_dotted_keys():
    settings = ["encoding.thresholds=[0.01,0.05]", "descriptors.r_max=25", "classifier.C=3"]
    recipe = mammotex.load_recipe(
        "li2022", [*settings, "selector=dps", "features.0.topologies.2.angle=45"]
    )
    (block,) = recipe.features
    assert block.encoding == {"name": "lqp", "thresholds": [0.01, 0.05], "units": "relative"}
    assert block.descriptors == [{"name": "histogram"}, {"name": "k-spectrum", "r_max": 25}]
    assert [ring.get("angle") for ring in block.topologies] == [None, None, 45]
    assert (recipe.classifier["C"], "classifier.C" in recipe.search) == (3, False)
    assert mammotex.load_recipe("li2022", ["selector=none"]).selector is None


@pytest.mark.parametrize(
    ("text", "error_type", "value_pattern"),
    [
        # The suggested name is quoted, unlike the same name in the list of all choices.
        (BLOCK.replace("circle", "circel"), PluginError, "topology 'circel'.*'circle'"),
        (BLOCK.replace("radius", "radios"), PluginError, "'radios'.*'radius'"),
        (BLOCK + "regoin = 'fgd'", RecipeError, r"'features\.0\.regoin'.*'region'"),
        (
            BLOCK + "encoding = { name = 'lqp', thresholds = [12, 5] }",
            PluginError,
            r"thresholds.*\[12, 5\]",
        ),
        (BLOCK.replace("= 8", "= 24") + "mapping = 'u2'", PluginError, r"\b20\b"),
        (BLOCK.replace("= 2", "= 1e6"), PluginError, r"\b512\b"),
        (
            BLOCK + "descriptors = [{ name = 'k-spectrum', r_max = 9999 }]",
            PluginError,
            r"r_max.*\b128\b",
        ),
        (BLOCK + "[search]\n'classifier.C' = [1, -1]", PluginError, r"\bC\b.*-1"),
        (BLOCK + "[search]\n'features.pixel_mm' = [1]", RecipeError, r"features\.pixel_mm"),
        ("[[features]]", PluginError, "Histogram.*topologies"),
        (BLOCK + "pixel_mm = 1\nbreast_pixels = 9000", RecipeError, "pixel_mm.*breast_pixels"),
        (BLOCK + "lattice_step_mm = 3", RecipeError, "lattice_step_mm.*lattice_mm"),
        ("name = 'custom'", RecipeError, r"\[\[features\]\]"),
        ("[features]", RecipeError, r"\[\[features\]\]"),
        ("features = = 1", RecipeError, "TOML.*line 1"),
        ("extends = 'custom.toml'", RecipeError, "`extends`"),
    ],
)
def test_invalid_recipe_error_names_file_and_value(tmp_path, text, error_type, value_pattern):
    (tmp_path / "custom.toml").write_text(text)
    with pytest.raises(error_type, match=f"custom.*{value_pattern}"):
        mammotex.load_recipe(tmp_path / "custom.toml")
