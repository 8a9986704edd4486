"""Run Python in a new process, which has its own memory cache and settings."""

import os
import subprocess
import sys


def run_python(*arguments, **settings):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in settings.items()},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def output_of(code, **settings):
    done = run_python("-c", code, **settings)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
