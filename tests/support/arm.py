"""Debian's Python for AArch64, unpacked into a folder and run by qemu."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support.c_programs import succeeds

PACKAGES = "python3-minimal", "libpython3-stdlib", "libstdc++6"  # numpy's wheel needs the last

# apt gets lists, a cache and an empty package database of its own. It then needs no root, changes
# nothing on this system, and downloads every library that the packages depend on.
APT_SETTINGS = """
APT::Architecture "arm64";
#clear APT::Architectures;
APT::Architectures "arm64";
#clear APT::Update;
Dir::State::Lists "{folder}/lists";
Dir::State::status "{folder}/status";
Dir::Cache "{folder}";
Debug::NoLocking "true";
"""


def require_qemu():
    """Skip the test if a tool is missing. CI installs qemu, so there its absence is a failure."""
    if sys.platform != "linux" or platform.freedesktop_os_release()["ID"] != "debian":
        pytest.skip("needs Debian, whose mirrors have Python for Arm")
    if not shutil.which("qemu-aarch64"):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs qemu: apt install qemu-user")


class Arm:
    """All of it lies in `folder`."""

    def __init__(self, folder):
        self.root, self.packages = folder / "root", folder / "site-packages"
        for package in _download(folder / "apt"):
            succeeds("dpkg-deb", "--extract", package, self.root)
        if not (self.root / "lib").exists():  # from Debian 13 on, no package holds this link
            (self.root / "lib").symlink_to("usr/lib")
        self.python = (self.root / "usr/bin/python3").resolve()

    def install(self, *requirements):
        version = self.python.name.removeprefix("python")
        install = "uv pip install --only-binary :all: --python-platform aarch64-manylinux_2_28"
        places = "--python", sys.executable, "--target", self.packages
        succeeds(
            sys.executable,
            "-m",
            *install.split(),
            "--python-version",
            version,
            *places,
            *requirements,
        )

    def run(self, script, **settings):
        """What Python printed. It inherits no settings, and finds no compiler."""
        done = subprocess.run(
            [shutil.which("qemu-aarch64"), "-L", self.root, self.python, "-SW", "error", script],
            env={"PATH": "", "PYTHONPATH": self.packages, "OPENBLAS_NUM_THREADS": "1"} | settings,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def _download(folder):
    for name in ("lists", "archives"):
        (folder / name / "partial").mkdir(parents=True)
    (folder / "status").touch()
    (folder / "apt.conf").write_text(APT_SETTINGS.format(folder=folder))
    apt = "apt-get", "-qq", "--config-file", folder / "apt.conf"
    succeeds(*apt, "update")
    succeeds(*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES)
    return folder.glob("archives/*.deb")
