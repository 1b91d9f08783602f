"""Range checks for options and plugin parameters. Each error names the parameter and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from mammotex.errors import UsageError


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    integer: bool = False,
    above_low: bool = False,
    choices: Collection[object] = (),
) -> None:
    """Raise `UsageError` unless `value` is a finite number from `low` to `high`, or in `choices`.

    With `above_low`, `low` itself is excluded. A bool is not a number.
    """
    if isinstance(value, str | int | None) and value in choices:
        return
    if isinstance(value, Integral if integer else Real) and not isinstance(value, bool):
        is_in_range = low <= value <= high and abs(value) < math.inf  # type: ignore[operator]
        if is_in_range and not (above_low and value == low):
            return
    expected = "an integer" if integer else "a finite number"
    if low > -math.inf:
        expected += f" {'above' if above_low else 'from'} {low:.10g}"
    if high < math.inf:
        expected += f" {'to' if low > -math.inf and not above_low else 'up to'} {high:.10g}"
    alternatives = [repr(choice) for choice in choices if choice is not None]
    raise UsageError(f"{name} must be {' or '.join([*alternatives, expected])}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    """Raise `UsageError` unless `value` is a finite number above 0."""
    check_number(name, value, 0, above_low=True)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise `UsageError` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
