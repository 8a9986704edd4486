"""The options that tell `bench` and `tune` which transposes to time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from codegen.bench.cases import Case, make_case, read_cases
from codegen.cli.options import parse_integers, parse_shape
from codegen.describe.conversion import Conversion

ShapeOption = Annotated[str | None, typer.Option(help="The input's extents: 1,3,224,224.")]
CasesOption = Annotated[Path | None, typer.Option(help="A JSON file that lists cases.")]


def chosen_cases(
    perm: str | None,
    shape: str | None,
    dtype: str | None,
    file: Path | None,
    convert: Conversion | None,
    others: Mapping[str, object] = {},
) -> list[Case]:
    """Return the user's cases, if any. `others` are further options that say what to time."""
    one_case = {"--perm": perm, "--shape": shape, "--dtype": dtype}
    ways = given(one_case)[:1] + given({"--cases": file, **others})
    if len(ways) > 1:
        raise ValueError(f"{ways[0]} and {ways[1]} both say what to time; give one or the other")
    if perm is not None and shape is not None and dtype is not None:
        cases = [make_case(parse_integers(perm, "perm"), dtype, parse_shape(shape))]
    elif given(one_case):
        missing = " and ".join(option for option, value in one_case.items() if value is None)
        raise ValueError(f"one case needs --perm, --shape and --dtype; add {missing}")
    elif convert and not file:
        raise ValueError("a conversion needs --cases, or --perm, --shape and --dtype")
    else:
        cases = read_cases(file) if file else []
    return [case._replace(convert=convert) for case in cases]


def given(options: Mapping[str, object]) -> list[str]:
    """Return the options that the user gave. A value of 0 counts as given."""
    return [option for option, value in options.items() if value is not None and value is not False]
