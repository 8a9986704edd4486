"""Run the code generator where no signal handler, `fork` or small stack can disturb it.

Jinja and cffi's parser take locks, and need a deep stack. Python runs a signal handler on the main
thread, in the middle of whatever that was doing, so a handler that wants a kernel would wait for
such a lock for ever. So would a child that was forked while another thread held one. The generator
therefore runs on a thread of its own, and `fork` waits until it has finished.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial, wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

STACK_BYTES = 8 << 20
"""As much as the main thread has on Linux."""

POLL_SECONDS = 0.05
"""Ctrl-C does not end a wait on Windows, so long waits are cut into pieces of this length."""

PATIENCE_SECONDS = 10
"""`fork` waits no longer, because it already holds other libraries' locks and we may need one."""

no_fork = threading.RLock()
"""`fork` waits while this is held. Its holder must not log, or wait for another process."""


def undisturbed(step: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make `step` run on a new thread that holds `no_fork`, while its caller waits."""

    @wraps(step)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        outcome: Future[Result] = Future()

        def take_step() -> None:
            try:
                with no_fork:
                    outcome.set_result(step(*arguments, **options))
            except BaseException as error:
                outcome.set_exception(error)

        if holds_no_fork() or not (thread := start_thread(take_step, "codegen")):
            take_step()
        else:
            thread.join()
        return outcome.result()

    return call


def holds_no_fork() -> bool:
    """Return whether this thread holds `no_fork`, in which case it must not wait for another."""
    return bool(no_fork._is_owned())  # type: ignore[attr-defined]


def start_thread(work: Callable[[], object], name: str) -> threading.Thread | None:
    """Start a daemon thread with a full stack. Return `None` at exit, or if no more are allowed."""
    if sys.is_finalizing():
        return None
    thread = threading.Thread(target=work, name=name, daemon=True)
    with no_fork:  # This also keeps two callers from restoring each other's stack size.
        users = threading.stack_size(STACK_BYTES)
        try:
            thread.start()
        except RuntimeError:
            return None
        finally:
            threading.stack_size(users)
    return thread


def after_fork(reset: Callable[[], object]) -> None:
    """Run `reset` in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)


def _allow_steps() -> None:
    with suppress(RuntimeError):  # The wait timed out, so the lock was never taken.
        no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=partial(no_fork.acquire, timeout=PATIENCE_SECONDS),
        after_in_parent=_allow_steps,
        after_in_child=no_fork._at_fork_reinit,  # type: ignore[attr-defined]
    )
