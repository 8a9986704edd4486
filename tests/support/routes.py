"""Send the one-call functions down one route, whatever the size of the arrays."""

from contextlib import contextmanager

import numpy as np
import pytest

from codegen.call import routes
from codegen.call.program import Program
from codegen.call.stock import Stock

ROUTES = ("numpy", "stock", "specialised")


@contextmanager
def by_route(route):
    """Also checks that no C ran but the route's own."""
    taken = set()

    def noted(name, function):
        return lambda *given: taken.add(name) or function(*given)

    def new_counter(*what):
        counter = routes.TieringCounter(*what[:-1])
        if route == "specialised":
            counter._finish(None)
        return counter

    with pytest.MonkeyPatch.context() as patch:
        for limit in ("TINY_ITEMS", "TINY_CONVERSION"):
            patch.setattr(routes, limit, np.inf if route == "numpy" else 0)
        patch.setattr(routes, "COUNTED_BYTES", 0)
        patch.setattr(routes, "is_new", lambda _: False)
        patch.setattr(routes, "_counter", new_counter)
        patch.setattr(Program, "prepare", noted("specialised", Program.prepare))
        patch.setattr(Stock, "move", noted("stock", Stock.move))
        yield
        assert taken == {route} - {"numpy"}
