"""The options that describe a conversion."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from codegen.cli.dtypes import parse_dtype
from codegen.describe.arguments import plain_dtype
from codegen.describe.conversion import Conversion
from codegen.describe.conversions import Affine, Cast, Dequantize, Normalize, Quantize
from codegen.quoting import quoted

_FORMS: dict[str, tuple[Callable[..., Conversion], str]] = {
    "--cast": (Cast, "DTYPE"),
    "--normalize": (Normalize, "MEANS:STDS[:DTYPE]"),
    "--quantize": (Quantize, "DTYPE:SCALES[:ZEROS]"),
    "--dequantize": (Dequantize, "SCALES[:ZEROS[:DTYPE]]"),
    "--affine": (Affine, "SCALES:OFFSETS[:DTYPE]"),
}
"""Each option's class and fields. The numbers go in the order of that class's arguments."""

_SEPARATOR = re.compile(r"\s*,\s*|\s+")


def _option(form: str, text: str) -> Any:
    """`form` shows how the value is written, or is a key of `_FORMS`."""
    metavar = _FORMS[form][1] if form in _FORMS else form
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Conversion")


def with_conversion(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's `convert` parameter by the options of `parse_conversion`."""
    own, options = inspect.signature(command), inspect.signature(parse_conversion).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        convert = parse_conversion(**{name: given.pop(name) for name in options if name in given})
        command(**given, convert=convert)

    others = (parameter for name, parameter in own.parameters.items() if name != "convert")
    vars(run)["__signature__"] = own.replace(parameters=[*others, *options.values()])
    return run


def parse_conversion(
    cast: Annotated[str | None, _option("--cast", "Cast each item.")] = None,
    normalize: Annotated[
        str | None,
        _option("--normalize", "(x - mean) / std: 127.5:127.5, or lists with commas."),
    ] = None,
    quantize: Annotated[
        str | None, _option("--quantize", "round(x / scale) + zero: int8:0.02:-3.")
    ] = None,
    dequantize: Annotated[
        str | None, _option("--dequantize", "(q - zero) * scale: 0.02:-3.")
    ] = None,
    affine: Annotated[
        str | None, _option("--affine", "x * scale + offset: 127.5:127.5:uint8.")
    ] = None,
    axis: Annotated[
        str | None, _option("NUMBER|LETTER", "The input's axis that lists of values follow.")
    ] = None,
    rounding: Annotated[
        str | None, _option("even|away|down", "How --quantize and --affine round.")
    ] = None,
) -> Conversion | None:
    texts = dict(zip(_FORMS, (cast, normalize, quantize, dequantize, affine)))
    given = [option for option, text in texts.items() if text is not None]
    if len(given) > 1:
        raise ValueError(f"{given[0]} and {given[1]} are two conversions; give one")
    options: dict[str, Any] = {}
    if rounding is not None:
        if quantize is None and affine is None:
            raise ValueError(f"--rounding {quoted(rounding)} is for --quantize or --affine")
        options["rounding"] = rounding
    if axis is not None:
        if given in ([], ["--cast"]):
            raise ValueError(
                f"--axis {quoted(axis)} is for --normalize, --quantize, --dequantize or --affine"
            )
        options["axis"] = int(axis) if re.fullmatch(r"\s*[-+]?\d{1,9}\s*", axis) else axis
    return _conversion(given[0], str(texts[given[0]]), options) if given else None


def _conversion(option: str, text: str, options: dict[str, Any]) -> Conversion:
    """Make a conversion from an option's fields, which colons separate."""
    kind, form = _FORMS[option]
    names, fields = re.findall(r"\w+", form), [field.strip() for field in text.split(":")]
    required = form.partition("[")[0].count(":") + 1
    if not (required <= len(fields) <= len(names) and all(fields)):
        raise ValueError(f"{option} {quoted(text)} is not of the form {form}")
    named = dict(zip(names, fields))
    if "DTYPE" in named:
        options["dtype"] = plain_dtype(parse_dtype(named.pop("DTYPE")))
    return kind(*map(_numbers, named.values()), **options)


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
