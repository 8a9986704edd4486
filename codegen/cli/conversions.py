"""The options that describe a conversion."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

import typer

from codegen.cli.dtypes import parse_dtype
from codegen.describe.arguments import plain_dtype
from codegen.describe.conversion import Conversion
from codegen.describe.conversions import Affine, Cast, Dequantize, Normalize, Quantize
from codegen.quoting import quoted

_KINDS: dict[str, Callable[..., Conversion]] = {
    "cast": Cast,
    "normalize": Normalize,
    "quantize": Quantize,
    "dequantize": Dequantize,
    "affine": Affine,
}

_OPTIONS = {
    "cast": ("DTYPE", "Cast each item."),
    "normalize": ("MEANS:STDS[:DTYPE]", "(x - mean) / std: 127.5:127.5, or lists with commas."),
    "quantize": ("DTYPE:SCALES[:ZEROS]", "round(x / scale) + zero: int8:0.02:-3."),
    "dequantize": ("SCALES[:ZEROS[:DTYPE]]", "(q - zero) * scale: 0.02:-3."),
    "affine": ("SCALES:OFFSETS[:DTYPE]", "x * scale + offset: 127.5:127.5:uint8."),
    "axis": ("NUMBER|LETTER", "The input's axis that lists of values follow."),
    "rounding": ("even|away|down", "How --quantize and --affine round."),
}
"""Each option's form and help. A conversion's numbers go in the order of its class's arguments."""

_SEPARATOR = re.compile(r"\s*,\s*|\s+")


def with_conversion(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `convert` parameter by the options that describe a conversion."""

    @wraps(command)
    def run(**given: Any) -> None:
        texts = {name: text for name in _OPTIONS if (text := given.pop(name, None)) is not None}
        command(**given, convert=_conversion(**texts))

    # typer makes an option of each parameter in the signature.
    parameters = [one for one in signature(command).parameters.values() if one.name != "convert"]
    for name, (form, text) in _OPTIONS.items():
        option = typer.Option(None, metavar=form, help=text, rich_help_panel="Conversion")
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option))
    vars(run)["__signature__"] = Signature(parameters)
    return run


def _conversion(
    axis: str | None = None, rounding: str | None = None, **texts: str
) -> Conversion | None:
    name, *others = texts or [""]
    if others:
        raise ValueError(f"--{name} and --{others[0]} are two conversions; give one")
    options: dict[str, Any] = {}
    if rounding is not None:
        if name not in ("quantize", "affine"):
            raise ValueError(f"--rounding {quoted(rounding)} is for --quantize or --affine")
        options["rounding"] = rounding
    if axis is not None:
        if name in ("", "cast"):
            raise ValueError(
                f"--axis {quoted(axis)} is for --normalize, --quantize, --dequantize or --affine"
            )
        options["axis"] = int(axis) if re.fullmatch(r"\s*[-+]?\d{1,9}\s*", axis) else axis
    return _from_fields(name, texts[name], options) if name else None


def _from_fields(name: str, text: str, options: dict[str, Any]) -> Conversion:
    """Make a conversion from an option's fields, which colons separate."""
    form, _ = _OPTIONS[name]
    names, fields = re.findall(r"\w+", form), [field.strip() for field in text.split(":")]
    required = form.partition("[")[0].count(":") + 1
    if not (required <= len(fields) <= len(names) and all(fields)):
        raise ValueError(f"--{name} {quoted(text)} is not of the form {form}")
    named = dict(zip(names, fields))
    if "DTYPE" in named:
        options["dtype"] = plain_dtype(parse_dtype(named.pop("DTYPE")))
    return _KINDS[name](*map(_numbers, named.values()), **options)


def _numbers(text: str) -> float | list[float]:
    """Parse a number, or a list such as `1,2`, `(1, 2)` or `[1 2]`. `1/255` is a number too."""
    numbers = []
    for entry in _SEPARATOR.split(text.strip("()[] ").removesuffix(",")):
        dividend, slash, divisor = entry.partition("/")
        try:
            numbers.append(float(dividend) / float(divisor if slash else 1))
        except (ValueError, ZeroDivisionError):
            raise ValueError(
                f"{quoted(text)} holds {quoted(entry)}, which is not a number"
            ) from None
    return numbers if len(numbers) > 1 else numbers[0]
