"""Run the tests on a Python so new that some of the dev extra's packages have no wheel for it.

As a script, this installs those that have one. As a pytest plugin, it skips the tests that failed
to import one of the others. Any other failure, a failed import included, is still a failure.
"""

import re
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions, requires

import pytest
from packaging.requirements import Requirement

NO_SOLUTION = 1
"""uv's exit status when no version fits. Other errors, such as the network's, give 2."""


def dev_requirements():
    requirements = map(Requirement, requires("tensor-codegen"))
    return [
        requirement
        for requirement in requirements
        if "extra" in str(requirement.marker) and requirement.marker.evaluate({"extra": "dev"})
    ]


def install_those_with_wheels(*uv_pip_install):
    for requirement in dev_requirements():
        wanted = str(requirement).partition(";")[0]
        done = subprocess.run([*uv_pip_install, "--only-binary=:all:", wanted], check=False)
        if done.returncode == NO_SOLUTION:
            print(f"Going on without {wanted}, which has no wheel for this Python.", flush=True)
        else:
            done.check_returncode()


@cache
def absent_modules():
    def module_name(package):
        return package.name.lower().replace("-", "_")

    return set(map(module_name, dev_requirements())) - set(map(module_name, distributions()))


def skip_if_a_wheel_is_missing(report):
    """The report's text is searched, because the import may have failed in a child process."""
    names = re.findall(r"ModuleNotFoundError: No module named '(\w+)'", report.longreprtext)
    if report.failed and names and absent_modules().issuperset(names):
        report.outcome = "skipped"
        report.longrepr = report.fspath, 0, f"{names[0]} has no wheel for this Python"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_a_wheel_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_a_wheel_is_missing((yield))


if __name__ == "__main__":
    install_those_with_wheels(*sys.argv[1:])
