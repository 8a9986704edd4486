"""What the system says of this CPU's maker and caches."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from codegen import system
from codegen.targets import INTEL_SERVER, MIB, ZEN_3, ZEN_4, Machine

ZEN_3_MODELS = {str(model) for model in (*range(0x10), *range(0x20, 0x60))}
"""The models of AMD's family 25 that are Zen 3. Its other models are Zen 4."""


class Cpu(NamedTuple):
    """A field is empty, or 0, if the system does not tell. Cache sizes are in bytes."""

    name: str = ""
    vendor: str = ""
    family: str = ""
    model: str = ""
    second_level: int = 0
    third_level: int = 0

    @property
    def machine(self) -> Machine:
        """The parameters to plan with. Cache sizes are capped, because a larger cache is shared
        among more cores and gives a single copy no more room."""
        usual = Machine()
        if self.vendor == "GenuineIntel" and "xeon" in self.name.lower():
            usual = INTEL_SERVER
        elif (self.vendor, self.family) == ("AuthenticAMD", "25"):
            usual = ZEN_3 if self.model in ZEN_3_MODELS else ZEN_4
        return replace(
            usual,
            private_cache=min(self.second_level, 1 * MIB) or usual.private_cache,
            shared_cache=min(self.third_level, usual.shared_cache) or usual.shared_cache,
        )


@cache
def host_cpu() -> Cpu:
    with suppress(OSError, ValueError):
        return Cpu._make(system.describe_cpu())
    return Cpu()
