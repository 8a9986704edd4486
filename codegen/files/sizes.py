"""Numbers of bytes, as people type and read them."""

import re
from decimal import Decimal

from codegen.quoting import quoted

_PREFIXES = ("", "k", "m", "g", "t")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i)?)?(?:b|bytes?)?")


def parse_size(text: str, what: str) -> int:
    """
    >>> parse_size("2 gb", "memory"), parse_size("1.5KiB", "memory")
    (2000000000, 1536)
    """
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise ValueError(f"{what} {quoted(text)} is not a size such as 1GB, 512M or 1.5GiB")
    number, prefix, binary = match.groups("")
    return int(Decimal(number) * (1024 if binary else 1000) ** _PREFIXES.index(prefix))
