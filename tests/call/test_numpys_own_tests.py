"""The tests that come with the installed numpy, with our functions in place of its own."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.processes import run_python
from tests.support.standing_in import STAND_INS


@pytest.mark.slow
def test_numpys_own_tests_pass_with_ours_standing_in(tmp_path):
    (settings := tmp_path / "pytest.ini").write_text("[pytest]")
    root, project = Path(np.__file__).parent, Path(__file__).parents[2]
    calling = re.compile(rf"\b({'|'.join(STAND_INS)})\(")
    files = [path for path in root.glob("**/tests/test_*.py") if calling.search(path.read_text())]
    options = "-c", settings, "-p", "tests.support.standing_in", "-p", "no:cacheprovider"
    done = run_python("-m", "pytest", "-q", "-m", "not slow", *options, *files, PYTHONPATH=project)
    assert done.returncode == 0, done.stdout[-9000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 200
    assert int(re.search(r"(\d+) copies ran on the stock kernels", done.stdout)[1]) > 100
