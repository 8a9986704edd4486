"""Build exported C as its users do: apart from the package, with warnings as errors."""

import ctypes
import re
import subprocess

from codegen.build.compiler import find_compilers

WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def succeeds(*command, folder=None):
    """What the command printed."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cc(*arguments, folder=None):
    succeeds(*find_compilers()[0].command, *WARNINGS, *arguments, folder=folder)


def call_exported(source, a, result_bytes):
    """Build a kernel with the flags that its header asks for, and return its output for `a`."""
    flags = re.search(r"Compile \S+ with (.*)\.", source.with_suffix(".h").read_text())[1]
    library = source.with_suffix(".so")
    cc(*flags.split(), "-Wmissing-prototypes", "-shared", "-fPIC", source, "-o", library)
    out = ctypes.create_string_buffer(b"\xa5" * result_bytes, result_bytes)
    ctypes.CDLL(library)[source.stem](a.tobytes(), out)
    return out.raw
