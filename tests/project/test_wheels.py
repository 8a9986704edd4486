"""Wheels hold libraries for the platform that their tag names."""

import os
import platform
import shutil
import sys
import sysconfig

import pytest
from packaging.tags import mac_platforms, platform_tags

from codegen.build.wheels import PLATFORMS, cross_build, platform_tagged, prepare_native_build
from codegen.targets import TARGETS
from tests.support.c_programs import succeeds
from tests.support.effort import HOST_TARGETS
from tests.support.processes import output_of

FORMATS = {  # the magic number, where the CPU's number is, and that for x86-64 and for AArch64
    "linux": (b"\x7fELF", 18, b"\x3e\x00", b"\xb7\x00"),
    "macosx": (b"\xcf\xfa\xed\xfe", 4, b"\x07\x00\x00\x01", b"\x0c\x00\x00\x01"),
}
FIRST_CALL = """
import logging, sys, numpy as np, codegen as cg
logging.basicConfig(stream=sys.stdout, level="DEBUG")
a = np.random.default_rng(0).integers(256, size=(900, 800, 3), dtype="uint8")
assert (cg.transpose(a, (2, 0, 1), convert=cg.Cast("f4"), threads=2) == a.transpose(2, 0, 1)).all()
print(cg.__file__)
"""


@pytest.mark.install
@pytest.mark.parametrize("tag", [t for t in PLATFORMS if not t.startswith(("manylinux", "win"))])
def test_a_library_that_cannot_run_here_is_for_its_tag(tag, tmp_path):
    pytest.importorskip("ziglang")
    quickest = PLATFORMS[tag]._replace(targets=(TARGETS["portable"],))
    cross_build(quickest, tmp_path / "stock", tmp_path)
    library = (tmp_path / "stock/portable.so").read_bytes()
    magic, at, x86, arm = FORMATS["linux" if "linux" in tag else "macosx"]
    assert library.startswith(magic)
    assert library[at:].startswith(x86 if tag.endswith("x86_64") else arm)
    assert b"GLIBC_2." not in library


@pytest.mark.install
def test_the_manylinux_wheel_runs_with_no_compiler(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    if (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"):
        pytest.skip("needs glibc on x86-64")
    succeeds(sys.executable, "-m", "codegen.build.wheels", tmp_path, "manylinux_2_17_x86_64")
    (wheel,) = tmp_path.glob("*-py3-none-manylinux_2_17_x86_64.whl")
    shutil.unpack_archive(wheel, tmp_path, "zip")
    monkeypatch.chdir(tmp_path)
    for target in HOST_TARGETS:
        printed = output_of(FIRST_CALL, PATH="", CC="none", CODEGEN_TARGET=target)
        assert printed.endswith(f"the stock kernels\n{tmp_path}/codegen/__init__.py")


def test_an_unknown_tag_is_quoted():
    with pytest.raises(ValueError, match="'win32' is unknown; choose from manylinux"):
        platform_tagged("win32")


@pytest.fixture
def tag_on(monkeypatch):
    """The tag of a wheel that is built where Python says these things of itself."""
    monkeypatch.setattr(os, "environ", {})

    def tag(name, machine, bits=64):
        with monkeypatch.context() as patch:
            patch.setattr(sysconfig, "get_platform", lambda: name)
            patch.setattr(platform, "machine", lambda: machine)
            patch.setattr(sys, "maxsize", 2 ** (bits - 1) - 1)
            return prepare_native_build()

    return tag


@pytest.mark.parametrize(
    ("name", "machine", "setting", "version"),
    [
        ("macosx-14.6-arm64", "arm64", "", "14.0"),
        ("macosx-15-x86_64", "x86_64", "", "15.0"),
        ("macosx-10.9-universal2", "arm64", "", "11.0"),
        ("macosx-10.13-universal2", "x86_64", "", "10.13"),
        ("macosx-11.0-arm64", "arm64", "13.3.1", "13.0"),
    ],
)
def test_a_mac_builds_for_the_version_and_cpu_in_its_tag(name, machine, setting, version, tag_on):
    os.environ["MACOSX_DEPLOYMENT_TARGET"] = setting
    tag = tag_on(name, machine)
    assert tag == f"macosx_{version.replace('.', '_')}_{machine}"
    assert tag in mac_platforms((15, 2), machine)
    assert os.environ["MACOSX_DEPLOYMENT_TARGET"] == version


@pytest.mark.parametrize(
    ("name", "machine", "bits", "tag"),
    [
        ("linux-x86_64", "x86_64", 64, "linux_x86_64"),
        ("linux-x86_64", "x86_64", 32, "linux_i686"),
        ("linux-aarch64", "aarch64", 32, "linux_armv7l"),
        ("win32", "AMD64", 32, "win32"),
        ("win-amd64", "ARM64", 64, "win_amd64"),
        ("freebsd-14.1-RELEASE-amd64", "amd64", 64, "freebsd_14_1_release_amd64"),
    ],
)
def test_the_tag_is_that_of_the_process_and_not_the_kernel(name, machine, bits, tag, tag_on):
    assert tag_on(name, machine, bits) == tag


def test_a_wheel_for_this_machine_is_not_tagged_as_a_cross_build(monkeypatch):
    installable = list(platform_tags())
    monkeypatch.setattr(os, "environ", {"_PYTHON_HOST_PLATFORM": "linux-s390x"})
    assert prepare_native_build() in installable
