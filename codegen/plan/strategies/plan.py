"""A nest's plan. Where the best strategy depends on run-time extents or on alignment, the kernel
holds a few and takes the first that applies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from codegen.lower.geometry import Geometry
from codegen.plan.strategies.conditions import AtLeast, undecided
from codegen.plan.strategies.kinds import IllegalStrategy, Strategy
from codegen.symbolic import evaluate, symbols


@dataclass(frozen=True)
class Choice:
    strategy: Strategy
    pays: Sequence[AtLeast] = ()
    """When it is worth taking."""

    @property
    def conditions(self) -> tuple[AtLeast, ...]:
        """What the kernel must test before it does."""
        return undecided([*self.pays, *self.strategy.guards]) or ()


@dataclass(frozen=True)
class Plan:
    choices: tuple[Choice, ...]

    def __post_init__(self) -> None:
        """The last is taken with no tests but the nest's own."""
        for guard in undecided(self.choices[-1].strategy.guards) or ():
            extents = {symbol.name: 1 for symbol in symbols([guard.value])}
            always = AtLeast(evaluate(guard.value, extents), guard.least).holds
            if not always and guard.as_size not in self.geometry.conditions:
                raise IllegalStrategy(
                    f"a plan's last strategy requires {guard}, which may not hold"
                )

    @property
    def geometry(self) -> Geometry:
        geometry = self.choices[-1].strategy.geometry
        return geometry.unfused or geometry
