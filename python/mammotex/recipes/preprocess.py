"""The recipe key `preprocess`: its standard list, and its migration from the key `tidy`."""

from typing import Any

STANDARD = "standard"
# Stored recipes that omit `preprocess` get these, so the list must not change.
STANDARD_PREPROCESSORS = (
    "rotate-by-header",
    "blacken-padding",
    "remove-lines",
    "remove-text",
    "crop-borders",
    "flip-chest-wall-left",
    "reject-blank",
    "rotate-by-content",
    "reject-non-breast",
)
_TIDY_PREPROCESSORS = ("blacken-padding", "remove-lines", "remove-text")


def expand_preprocessors(value: Any) -> Any:
    """Return a list of plugins, with "standard" expanded. An invalid value is returned as it is."""
    steps = [value] if isinstance(value, str | dict) else value
    if not isinstance(steps, list | tuple):
        return value
    return [s for step in steps for s in (STANDARD_PREPROCESSORS if step == STANDARD else [step])]


def is_standard_preprocessing(steps: list[dict[str, Any]]) -> bool:
    """Whether `steps` are the standard preprocessors, with or without the artifact removers."""
    names = tuple(step["name"] for step in steps)
    untidied = tuple(name for name in STANDARD_PREPROCESSORS if name not in _TIDY_PREPROCESSORS)
    return names in (STANDARD_PREPROCESSORS, untidied)


def migrate_tidy(table: Any) -> Any:
    """Return a recipe's table with the key `tidy`, which stored recipes have, as `preprocess`.

    `tidy = false` removes the three artifact removers, and `tidy = true` adds those that are
    missing. An invalid table is returned as it is, for validation to reject.
    """
    if not isinstance(table, dict) or not isinstance(table.get("tidy"), bool):
        return table
    table = dict(table)
    is_tidy, steps = table.pop("tidy"), expand_preprocessors(table.get("preprocess", STANDARD))
    if not isinstance(steps, list):
        return table
    names = [step.get("name") if isinstance(step, dict) else step for step in steps]
    if is_tidy:
        index = 1 if names[:1] == ["rotate-by-header"] else 0
        steps[index:index] = [name for name in _TIDY_PREPROCESSORS if name not in names]
    else:
        steps = [s for s, name in zip(steps, names, strict=True) if name not in _TIDY_PREPROCESSORS]
    return table | {"preprocess": steps}
