"""Click decorators for the options of several commands, named as the Python functions' keywords."""

from collections.abc import Callable
from typing import Any, get_args

import click

import mammotex
from mammotex.options import get_option_specs
from mammotex.study.split_names import BY_PATIENT, SPLITS

type Decorator = Callable[[Any], Any]


def combine_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def add_option_group(group: type) -> Decorator:
    """Add an option for each key of a group in `mammotex.options`."""
    decorators = []
    for name, (hint, spec) in get_option_specs(group).items():
        flag = "--" + name.replace("_", "-")
        if hint is bool:
            flags = [f"{flag}/--no-{name}" if spec.default else flag]
            settings: dict[str, Any] = {"is_flag": True}
        else:
            flags = [flag, "-j"] if name == "jobs" else [flag]
            value_type = next((t for t in (float, int) if t in (hint, *get_args(hint))), str)
            settings = {"type": value_type, "metavar": spec.metavar}
        settings |= {"default": spec.default, "show_default": bool(spec.default)}
        decorators.append(click.option(*flags, help=spec.help, **settings))
    return combine_decorators(*decorators)


def add_out(description: str, metavar: str = "DIR") -> Decorator:
    return click.option("--out", "-o", required=True, metavar=metavar, help=description)


def _load_plugins(context: click.Context, parameter: click.Parameter, paths: tuple[str]) -> None:
    for path in paths:
        mammotex.load_plugin(path)


add_data = click.argument("data", metavar="DATA...", nargs=-1, required=True)
add_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
add_plugins = click.option(
    "--plugin",
    metavar="FILE.py",
    multiple=True,
    expose_value=False,
    callback=_load_plugins,
    help="Load a plugin file. Repeatable.",
)
add_settings = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Override the recipe. Repeatable."
)
add_recipe = combine_decorators(
    click.option(
        "--recipe", metavar="R", help="A built-in name or a TOML file.  [default: default]"
    ),
    add_settings,
    add_plugins,
)
add_model = combine_decorators(
    click.option(
        "--model", metavar="FILE", help="A model file.  [default: the built-in BI-RADS model]"
    ),
    add_plugins,
)
add_dense_tissue = click.option(
    "--dense-tissue",
    metavar="NAME",
    help="The plugin that measures dense tissue.  [default: the default recipe's]",
)
add_report_all = click.option(
    "--report-all",
    is_flag=True,
    help="Put every image in the report, not only the 5,000 that most need review.",
)
add_seed = click.option("--seed", default=0, show_default=True, help="The random seed.")
add_split_design = combine_decorators(
    click.option("--folds", default=10, show_default=True, help="The number of outer folds."),
    click.option("--repeats", default=1, show_default=True, help="Repeats with other folds."),
    add_seed,
    click.option(
        "--split",
        type=click.Choice(SPLITS),
        default=BY_PATIENT,
        show_default=True,
        help="The unit that is assigned to folds. Splits by image are optimistic.",
    ),
    click.option(
        "--hold-out", metavar="COLUMN", help="Test on one value at a time, such as a site."
    ),
    click.option(
        "--shuffle-labels", is_flag=True, help="A control: shuffle labels between patients."
    ),
)
add_scoring = combine_decorators(
    click.option(
        "--by", metavar="COLUMN", help="Also score each value of a column, such as scanner."
    ),
    click.option(
        "--figures",
        type=click.Choice(["svg", "pdf"]),
        help="Also save each chart in this format, in DIR/figures.",
    ),
)
