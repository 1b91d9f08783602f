"""Generate docs/api.md from the docstrings: `python -m tools.api_reference`."""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mammotex
from mammotex import testing
from mammotex.options import LabelOptions, get_option_specs

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# API reference

Every public name of `mammotex`. [Python](python.md) introduces them by task.
`python -m tools.api_reference` generates this page from the docstrings, and the examples run as
tests. Those that read `demo/` need `mammotex demo --out demo` first.
"""
# The title of each section, and the modules whose names it lists.
SECTIONS = {
    "Commands and their results": ("api", "batch", "study.results"),
    "Models and recipes": ("model", "recipes"),
    "Images": ("imaging", "io"),
    "Texture": ("texture", "runtime"),
    "scikit-learn estimators": ("study.transformer", "learning"),
    "Plugins": ("plugins", "preprocess", "segmentation"),
    "Errors": ("errors",),
}
_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_SHARED_OPTIONS = get_option_specs(LabelOptions)


def render_page() -> str:
    parts = [INTRODUCTION]
    remaining = {name: getattr(mammotex, name) for name in mammotex.__all__}
    del remaining["hookimpl"]  # pluggy's marker, which has pluggy's docstring
    for title, modules in SECTIONS.items():
        parts.append(f"## {title}\n")
        prefixes = tuple(f"mammotex.{module}" for module in modules)
        names = [name for name, value in remaining.items() if value.__module__.startswith(prefixes)]
        for name in sorted(names, key=lambda name: (name[0].isupper(), name)):
            parts += _render_object(name, remaining.pop(name))
    if remaining:
        raise LookupError(f"No section of SECTIONS lists {', '.join(remaining)}.")
    parts.append("## Contract checks\n\nThese are in `mammotex.testing`.\n")
    for name, function in vars(testing).items():
        if name.startswith("check_"):
            parts += _render_object(name, function)
    parts.append("## Shared options\n\n| Keyword | Default | Meaning |\n| --- | --- | --- |")
    parts += [f"| `{n}` | `{s.default}` | {s.help} |" for n, (_, s) in _SHARED_OPTIONS.items()]
    return "\n".join(parts) + "\n"


def _render_object(name: str, value: Any) -> Iterator[str]:
    yield f"### {name}\n"
    if signature := _format_signature(name, value):
        yield f"```python\n{signature}\n```\n"
    yield from _render_docstring(value.__doc__ or "")
    if not inspect.isclass(value):
        return
    for member_name, member in vars(value).items():
        is_property = hasattr(member, "__get__") and not callable(member)
        is_member = inspect.isroutine(member) or is_property
        is_field = member_name in getattr(value, "_fields", ())
        if is_member and not is_field and member_name[0] != "_" and member.__doc__:
            function = getattr(value, member_name)
            title = f"{name}.{member_name}"
            if inspect.isroutine(function) and callable(function):
                if not function.__module__.startswith("mammotex") or "_request" in member_name:
                    continue  # added by scikit-learn
                title = " ".join(_format_signature(title, function).split())
            yield f"#### `{title}`\n"
            yield from _render_docstring(member.__doc__)


def _format_signature(name: str, value: Any) -> str:
    """Return a call without annotations, or "" for a class that users do not construct."""
    is_returned_only = inspect.isclass(value) and (
        issubclass(value, Exception | mammotex.Result | mammotex.Finding | mammotex.Model)
        or value is mammotex.Recipe
        or getattr(value, "_is_protocol", False)
    )
    if is_returned_only:
        return ""
    has_shared_options = "Other Parameters" in (value.__doc__ or "")
    texts = []
    for p in inspect.signature(value, annotation_format=Format.STRING).parameters.values():
        is_keyword_only = p.kind is p.KEYWORD_ONLY
        is_shared = has_shared_options and is_keyword_only and p.name in _get_shared_names(value)
        if p.name == "self" or is_shared or (is_keyword_only and value is mammotex.Mammogram):
            continue
        if is_keyword_only and "*" not in texts:
            texts.append("*")
        if not p.name.startswith("_"):
            texts.append(str(p.replace(annotation=p.empty)).replace("<factory>", "..."))
    text = f"{name}({', '.join(texts + ['**options'] * has_shared_options)})"
    return textwrap.fill(text, 100, subsequent_indent="    ")


def _get_shared_names(function: Any) -> list[str]:
    return re.findall(r"(?m)^\w+$", _split_sections(function.__doc__)[1]["Other Parameters"])


def _split_sections(docstring: str) -> tuple[str, dict[str, str]]:
    summary, *rest = _HEADING.split(inspect.cleandoc(docstring) + "\n")
    return summary.strip(), dict(zip(rest[::2], rest[1::2], strict=True))


def _render_docstring(docstring: str) -> Iterator[str]:
    """Convert a NumPy-style docstring to Markdown."""
    summary, sections = _split_sections(docstring)
    if summary:
        yield summary + "\n"
    for title, body in sections.items():
        entries = re.findall(r"(?m)^(\S.*)\n((?:    .*\n)+)", body)
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```\n"
        elif title == "Other Parameters":
            names = ", ".join(f"`{name}`" for name, _ in entries)
            yield f"It takes these [shared options](#shared-options): {names}.\n"
        elif title in ("Parameters", "Attributes", "Returns", "Raises") and entries:
            items = (f"- `{name}`: {' '.join(text.split())}" for name, text in entries)
            yield f"**{title}**\n\n" + "\n".join(items) + "\n"
        else:
            yield f"**{title}**\n\n{body.strip()}\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8", newline="\n")
