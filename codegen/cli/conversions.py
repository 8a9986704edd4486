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


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Conversion")


_SEPARATOR = re.compile(r"\s*,\s*|\s+")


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
    cast: Annotated[str | None, _option("DTYPE", "Cast each item.")] = None,
    normalize: Annotated[
        str | None,
        _option("MEANS:STDS[:DTYPE]", "(x - mean) / std: 127.5:127.5, or lists with commas."),
    ] = None,
    quantize: Annotated[
        str | None, _option("DTYPE:SCALES[:ZEROS]", "round(x / scale) + zero: int8:0.02:-3.")
    ] = None,
    dequantize: Annotated[
        str | None, _option("SCALES[:ZEROS[:DTYPE]]", "(q - zero) * scale: 0.02:-3.")
    ] = None,
    affine: Annotated[
        str | None, _option("SCALES:OFFSETS[:DTYPE]", "x * scale + offset: 127.5:127.5:uint8.")
    ] = None,
    axis: Annotated[
        str | None, _option("NUMBER|LETTER", "The input's axis that lists of values follow.")
    ] = None,
    rounding: Annotated[
        str | None, _option("even|away|down", "How --quantize and --affine round.")
    ] = None,
) -> Conversion | None:
    options = {
        "--cast": cast,
        "--normalize": normalize,
        "--quantize": quantize,
        "--dequantize": dequantize,
        "--affine": affine,
    }
    given = [option for option, text in options.items() if text is not None]
    if len(given) > 1:
        raise ValueError(f"{given[0]} and {given[1]} are two conversions; give one")
    if rounding is not None and quantize is None and affine is None:
        raise ValueError(f"--rounding {quoted(rounding)} is for --quantize or --affine")
    if axis is not None and given in ([], ["--cast"]):
        raise ValueError(
            f"--axis {quoted(axis)} is for --normalize, --quantize, --dequantize or --affine"
        )
    along = int(axis) if axis and re.fullmatch(r"\s*[-+]?\d{1,9}\s*", axis) else axis
    ties = "even" if rounding is None else rounding

    if affine is not None:
        scales, offsets, dtype = _fields(
            "--affine", affine, "SCALES:OFFSETS", None, None, "float32"
        )
        dtype = parse_dtype(dtype)
        return Affine(_numbers(scales), _numbers(offsets), axis=along, dtype=dtype, rounding=ties)
    if normalize is not None:
        means, stds, dtype = _fields("--normalize", normalize, "MEANS:STDS", None, None, "float32")
        return Normalize(_numbers(means), _numbers(stds), axis=along, dtype=parse_dtype(dtype))
    if quantize is not None:
        dtype, scales, zeros = _fields(
            "--quantize", quantize, "DTYPE:SCALES:ZEROS", None, None, "0"
        )
        dtype = parse_dtype(dtype)
        plain_dtype(dtype)  # If the dtype was left out, say that before blaming the numbers.
        return Quantize(_numbers(scales), _numbers(zeros), dtype=dtype, axis=along, rounding=ties)
    if dequantize is not None:
        scales, zeros, dtype = _fields(
            "--dequantize", dequantize, "SCALES:ZEROS", None, "0", "float32"
        )
        return Dequantize(_numbers(scales), _numbers(zeros), axis=along, dtype=parse_dtype(dtype))
    return None if cast is None else Cast(parse_dtype(cast))


def _fields(option: str, text: str, form: str, *defaults: str | None) -> list[str]:
    """Split an option at its colons. A field whose default is `None` must be given."""
    given = [field.strip() for field in text.split(":")]
    fields = [*given, *defaults[len(given) :]]
    if len(fields) != len(defaults) or not all(fields):
        raise ValueError(f"{option} {quoted(text)} is not of the form {form}")
    return list(map(str, fields))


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
