"""Users' values as error messages show them."""

import reprlib

MAX_LENGTH = 300
"""Enough for a shape or a perm of any rank."""


class _Repr(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxstring = self.maxlong = self.maxother = MAX_LENGTH
        self.maxtuple = self.maxlist = self.maxdict = self.maxset = MAX_LENGTH // 4
        self.maxlevel = 3

    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an integer of thousands of digits.
        is_printable = x.bit_length() < 3 * MAX_LENGTH
        return repr(x) if is_printable else f"<an integer of {x.bit_length():,} bits>"


def quoted(value: object) -> str:
    """Return the value's `repr`, with the middle cut out if it is long."""
    return shortened(_Repr().repr(value))


def shortened(text: str, length: int = MAX_LENGTH) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}...{text[3 - length // 2 :]}"
