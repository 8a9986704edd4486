"""Report to the logger named "codegen", without the cost of importing `logging`, or by warnings."""

from __future__ import annotations

import sys
import warnings
from functools import cache
from typing import TYPE_CHECKING

from codegen.build.errors import CompileError
from codegen.forks import no_fork

if TYPE_CHECKING:
    from logging import Logger

_OUR_FRAMES = ("codegen.", "torch._dynamo.")

_has_warned = False


def debug(message: str, *values: object) -> None:
    if _may_be_heard():
        _logger().debug(message, *values, stacklevel=2)


def info(message: str, *values: object) -> None:
    if _may_be_heard():
        _logger().info(message, *values, stacklevel=2)


def warning(message: str, *values: object) -> None:
    _logger().warning(message, *values, stacklevel=2)


def warn_once(consequence: str, error: Exception) -> None:
    global _has_warned
    cause = error.in_one_line() if isinstance(error, CompileError) else repr(error)
    info("%s: %s", consequence, cause)
    if not _has_warned:
        _has_warned = True
        warn_caller(f"{consequence}: {cause}")


def warn_caller(message: str) -> None:
    """A `RuntimeWarning` that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def _may_be_heard() -> bool:
    """Below warnings, only a program that has set up logging sees anything."""
    return "logging" in sys.modules


@cache
def _logger() -> Logger:
    with no_fork():
        import logging
    return logging.getLogger("codegen")
