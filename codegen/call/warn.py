"""Warnings that point at the user's own line."""

import sys
import warnings

from codegen.build import log
from codegen.build.errors import CompileError

_BETWEEN = ("codegen.", "torch._dynamo.")

_has_warned = False


def warn_once(consequence: str, error: Exception) -> None:
    global _has_warned
    cause = error.in_one_line() if isinstance(error, CompileError) else repr(error)
    log.info("%s: %s", consequence, cause)
    if not _has_warned:
        _has_warned = True
        warn_caller(f"{consequence}: {cause}")


def warn_caller(message: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
