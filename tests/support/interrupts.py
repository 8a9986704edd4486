"""Raise `KeyboardInterrupt` at every line of a call, one line after another."""

import sys
from itertools import count


def interrupted_at_each_line(call):
    """Yield after each interrupted call, until one ends before its line is reached.

    An interrupt that does not arrive at the caller fails the test.
    """
    for wanted in count(1):
        lines, tracer = 0, sys.gettrace()

        def trace(frame, event, _, wanted=wanted):
            nonlocal lines
            lines += event == "line"
            if event == "line" and lines == wanted:
                raise KeyboardInterrupt
            return trace

        try:
            sys.settrace(trace)
            try:
                call()
            finally:
                sys.settrace(tracer)
        except KeyboardInterrupt:
            yield
        else:
            assert 10 < lines < wanted, f"the interrupt at line {wanted} was swallowed"
            return
