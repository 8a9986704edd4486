"""Report to the standard logger named "codegen", without the cost of importing `logging`."""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING

from codegen.forks import no_fork

if TYPE_CHECKING:
    from logging import Logger


def debug(message: str, *values: object) -> None:
    if _may_be_heard():
        _logger().debug(message, *values, stacklevel=2)


def info(message: str, *values: object) -> None:
    if _may_be_heard():
        _logger().info(message, *values, stacklevel=2)


def warning(message: str, *values: object) -> None:
    _logger().warning(message, *values, stacklevel=2)


def _may_be_heard() -> bool:
    """Below warnings, only a program that has set up logging sees anything."""
    return "logging" in sys.modules


@cache
def _logger() -> Logger:
    with no_fork():
        import logging
    return logging.getLogger("codegen")
