"""What a failed build raises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from codegen import system
from codegen.pickling import as_call

HOW_TO_GET_ONE = (
    f"{system.HOW_TO_INSTALL}, or run: pip install ziglang. CC names the compiler to use."
)


class CompileError(RuntimeError):
    """A kernel could not be built.

    Attributes:
        command: what was run, if anything.
        output: what the compiler printed.
        remedy: what the user can do about it.
    """

    def __init__(
        self, problem: str, remedy: str = "", command: Sequence[str] = (), output: str = ""
    ) -> None:
        super().__init__(problem, remedy, tuple(command), output)
        self.problem, self.remedy = problem, remedy
        self.command, self.output = tuple(command), output

    def __str__(self) -> str:
        command = system.join_command(self.command)
        lines = f"{self.problem}. {self.remedy}", command, self.output.strip()
        return "\n".join(filter(None, lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return (*as_call(type(self), *self.args), vars(self))

    def in_one_line(self) -> str:
        """Return the problem, the compiler's first error and the remedy."""
        lines = self.output.strip().splitlines()
        cause = [line for line in lines if "error" in line.lower()] or lines
        return f"{self.problem}{f': {cause[0]}' if cause else ''}. {self.remedy}"
