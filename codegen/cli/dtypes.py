"""Read the names of dtypes. Those who type them may be thinking of C's types or of numpy's."""

import re

from codegen.quoting import quoted

_WORDS = re.compile(r"_?[a-z]{3}[\w ]*", re.IGNORECASE)
"""Matches a name but none of numpy's codes, in which the case matters: `U4` is not `u4`."""

_C_FIXED_WIDTH = re.compile(r"(u?int(?:8|16|32|64)|b?float16|float32|float64)_t|_(float\d+)")

_AMBIGUOUS = {
    "float32 or float64": "float",
    "float64, or float128 where numpy has it": "longdouble|long double|g",
    "complex64 or complex128": "complex|clongdouble|G",
    "int32 or int64": "(signed )?(int|long( int)?)|signed|int[_p]|(ssize|intptr|ptrdiff)_t|[lpn]",
    "uint32 or uint64": "unsigned( int| long| long int)?|uint|ulong|uintp|(size|uintptr)_t|[LPN]",
}
"""The explicit choices, and the names and codes that could mean either of them."""


def parse_dtype(text: str) -> str:
    """Return numpy's name for the type. Refuse a name whose size depends on who reads it.

    C that is emitted for the wrong size would overrun its caller's buffers.

    >>> parse_dtype(" UINT8_T"), parse_dtype("U4")
    ('uint8', 'U4')
    """
    name = " ".join(text.split())
    for field in name.split(","):  # A record, such as `u1,>2l`, has several fields.
        bare = _in_usual_case(field.lstrip("<>=|()0123456789 ").rstrip())
        for choices, pattern in _AMBIGUOUS.items():
            if re.fullmatch(pattern, bare):
                raise ValueError(
                    f"dtype {quoted(text)} differs in size between C and numpy, "
                    f"or between platforms; choose {choices}"
                )
    name = _in_usual_case(name)
    in_c = _C_FIXED_WIDTH.fullmatch(name)
    return in_c[1] or in_c[2] if in_c else name


def _in_usual_case(name: str) -> str:
    return name.lower() if _WORDS.fullmatch(name) else name
