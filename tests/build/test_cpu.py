"""The default plan follows what the system says of the CPU."""

import pytest

from codegen.build.cpu import Cpu, host_cpu
from codegen.build.host import choose_target
from codegen.system.posix import from_linux
from codegen.targets import KIB, MIB, TARGETS, ZEN_3, Machine

XEON = "vendor_id\t: GenuineIntel\nmodel name\t: Intel(R) Xeon(R) Processor\n"
XEON_IN_CAPITALS = XEON.replace("Intel(R) Xeon(R) Processor", "INTEL(R) XEON(R) PLATINUM 8581C")
CORE = "vendor_id\t: GenuineIntel\nmodel name\t: Intel(R) Core(TM) i5-8250U\n"
EPYC = "vendor_id\t: AuthenticAMD\ncpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\n"
ZEN_4 = EPYC.replace(": 26", ": 25").replace(": 2\n", ": 17\n")
ARM = "processor\t: 0\nCPU implementer\t: 0x41\n"


@pytest.mark.parametrize(
    ("cpuinfo", "sizes", "wanted"),
    [
        (XEON, ["2048K", "307200K"], (MIB, 16 * MIB, True)),
        (XEON_IN_CAPITALS, ["2048K", "266240K"], (MIB, 16 * MIB, True)),
        (CORE, ["256K", "6144K"], (256 * KIB, 6 * MIB, False)),
        (EPYC, ["1024K", "32768K"], (MIB, 16 * MIB, False)),
        (ZEN_4, ["1024K", "32768K"], (MIB, 12 * MIB, False)),
        (ARM, ["unknown"], (Machine().private_cache, Machine().shared_cache, False)),
    ],
    ids=["xeon", "capitals", "core", "epyc", "zen4", "arm"],
)
def test_the_machine_follows_the_maker_and_the_caches(tmp_path, cpuinfo, sizes, wanted):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/cpuinfo").write_text(f"{cpuinfo}\nprocessor\t: 1\nmodel name\t: other\n")
    for level, size in enumerate(sizes, 2):
        folder = tmp_path / f"sys/devices/system/cpu/cpu0/cache/index{level}"
        folder.mkdir(parents=True)
        (folder / "level").write_text(f"{level}\n")
        (folder / "size").write_text(f"{size}\n")
    machine = Cpu(*from_linux(tmp_path)).machine
    assert (machine.private_cache, machine.shared_cache, machine.has_far_cache) == wanted


@pytest.mark.parametrize(("model", "is_zen_3"), [(1, True), (17, False), (33, True), (97, False)])
def test_the_model_tells_zen_3_from_zen_4(model, is_zen_3):
    cpu = Cpu("AMD", "AuthenticAMD", "25", str(model), 512 * KIB, 32 * MIB)
    assert (cpu.machine == ZEN_3) == is_zen_3


def test_a_named_target_takes_nothing_from_this_machine():
    assert choose_target(None).machine == host_cpu().machine
    assert all(choose_target(name) is target for name, target in TARGETS.items())
