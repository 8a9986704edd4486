"""A run on the newest Python excuses a dev package that has no wheel, and nothing else."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import missing_wheels
from tests.support.processes import run_python

FILES = {
    "conftest": "from tests.support import missing_wheels\n"
    "missing_wheels.dev_requirements = lambda: "
    "list(map(missing_wheels.Requirement, ['No-Wheel>=1', 'numpy']))",
    "test_skipped_file": "import no_wheel.part",
    "test_skipped_call": "def test(): import no_wheel",
    "test_undeclared": "def test(): import undeclared",
    "test_broken_import": "def test(): import numpy.gone",
    "test_wrong": "def test(): assert 'no_wheel' == 'right'",
}


def test_only_the_import_of_an_absent_dev_package_is_skipped(tmp_path):
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    project = Path(__file__).parents[2]
    done = run_python("-m", "pytest", "-p", missing_wheels.__name__, tmp_path, PYTHONPATH=project)
    failed = set(re.findall(r"^FAILED \S*?(\w+)\.py::", done.stdout, re.MULTILINE))
    assert failed == {"test_undeclared", "test_broken_import", "test_wrong"}, done.stdout
    assert "3 failed, 2 skipped" in done.stdout


def test_an_installer_that_fails_for_another_reason_stops_the_run(monkeypatch, capsys):
    monkeypatch.setattr(missing_wheels, "requires", lambda _: ["a", "b>=1; extra == 'dev'"])
    missing_wheels.install_those_with_wheels(sys.executable, "-c", "exit(1)")
    assert capsys.readouterr().out.startswith("Going on without b>=1,")
    with pytest.raises(subprocess.CalledProcessError):
        missing_wheels.install_those_with_wheels(sys.executable, "-c", "exit(2)")
