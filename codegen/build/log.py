"""Report to the logger named "codegen", or by warnings."""

import logging
import sys
import warnings

from codegen.build.errors import CompileError

_logger = logging.getLogger("codegen")
debug, info, warning = _logger.debug, _logger.info, _logger.warning

_OUR_FRAMES = ("codegen.", "torch._dynamo.")
_has_warned = False


def warn_once(consequence: str, error: Exception) -> None:
    """Log a failure that the package works around. Only a process's first also gets a warning."""
    global _has_warned
    cause = error.in_one_line() if isinstance(error, CompileError) else repr(error)
    info("%s: %s", consequence, cause)
    if not _has_warned:
        _has_warned = True
        warn_caller(f"{consequence}: {cause}")


def warn_caller(message: str) -> None:
    """Give a `RuntimeWarning` that points at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
