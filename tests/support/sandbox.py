"""A cache, a temporary folder and a watched compiler for one test, and tiny libraries to build."""

import shlex

from codegen.build.compiler import find_compilers
from tests.support.processes import output_of, run_python, running

PRELUDE = """
import logging, os, signal, sys, threading, time
from codegen import CompileError
from codegen.build import compiler, eviction
from codegen.build.cache import Recipe
from codegen.build import library
from codegen.targets import TARGETS

signal.alarm(120)  # a deadlock fails the test
logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s")
PORTABLE = TARGETS["portable"]

def load_as(description, source):
    recipe = Recipe(description, PORTABLE, source, lambda: "int answer(void);")
    return library.load_described(recipe)

def load(number=42):
    source = f"int answer(void) {{ return {number}; }}"
    return load_as(f"answer {number}", lambda: source)

def is_built(number=42):
    return library.is_built(f"answer {number}", PORTABLE)

def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.01)

os.chdir(os.environ["SANDBOX"])
"""
ANSWER = "print(load().answer())"


class Sandbox:
    """Scripts and the compiler both run in `root`."""

    def __init__(self, root):
        self.root, self.cache, self.temporary = root, root / "my cach\u00e9", root / "tmp"
        self.compiler = root / "watched cc"
        self._real_compiler = shlex.join(find_compilers()[0].command)
        self.temporary.mkdir()
        (root / "runs").touch()
        self.before_compiling("")

    def before_compiling(self, shell):
        runs, command = shlex.quote(str(self.root / "runs")), self._real_compiler
        self.compiler.write_text(f'#!/bin/sh\necho >> {runs}\n{shell}\nexec {command} "$@"\n')
        self.compiler.chmod(0o755)

    def hold_first_compile(self):
        """It creates the folder `held`, then waits for the file `go`."""
        self.before_compiling(
            "if mkdir held 2>&-; then "
            "for _ in $(seq 1200); do [ -e go ] && break; sleep 0.05; done; fi"
        )

    @property
    def compiles(self):
        return len((self.root / "runs").read_text())

    @property
    def suffixes(self):
        return sorted(path.suffix for path in self.cache.iterdir())

    def file(self, suffix):
        (path,) = self.cache.glob(f"*{suffix}")
        return path

    def run(self, code=ANSWER, **settings):
        return output_of(PRELUDE + code, **self._settings | settings)

    def start(self, code=ANSWER, **settings):
        return running(PRELUDE + code, **self._settings | settings)

    def error(self, code="", **settings):
        attempt = "\ntry: load()\nexcept CompileError as error: print(is_built(), error)"
        return self.run(code + attempt, **settings)

    def command(self, action):
        return run_python("-m", "codegen", "cache", action, **self._settings)

    @property
    def _settings(self):
        return {
            "SANDBOX": self.root,
            "CC": self.compiler,
            "CODEGEN_CACHE_DIR": self.cache,
            "TMPDIR": self.temporary,
        }
