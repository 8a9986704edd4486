"""A signal handler may ask for anything, whatever its thread was in the middle of."""

import pytest

from tests.support.sandbox import Sandbox

HANDLER = """
import numpy as np, codegen as cg
a, results = np.arange(600_000, dtype="f4").reshape(1000, 600), []
def copy(*_):
    results.append(bool((cg.transpose_kernel((1, 0), "f4", a.shape)(a, threads=2) == a.T).all()))
signal.signal(signal.SIGUSR1, copy)
signal.alarm(60)

def interrupt(owner, name):
    original = getattr(owner, name)
    def interrupted(*arguments, **options):
        if threading.current_thread().name == "codegen" or owner is threading.Thread:
            setattr(owner, name, original)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            time.sleep(0.1)
        return original(*arguments, **options)
    setattr(owner, name, interrupted)
"""
STEPS = {
    "importing": "import builtins; interrupt(builtins, '__import__')",
    "parsing": "import cffi.cparser; interrupt(cffi.cparser, '_get_parser')",
    "hiring": "cg.transpose_kernel((1, 0), 'f4', a.shape)(a, threads=1)\n"
    "interrupt(threading.Thread, 'start')",
}


@pytest.mark.parametrize("step", STEPS)
def test_in_the_middle_of(step, tmp_path):
    assert (
        Sandbox(tmp_path).run(f"{HANDLER}{STEPS[step]}\ncopy(); print(results)") == "[True, True]"
    )


def test_while_the_same_kernel_compiles(tmp_path):
    box = Sandbox(tmp_path)
    box.before_compiling("mkdir once 2>&- && kill -USR1 $PPID")
    assert box.run(HANDLER + "copy(); print(results)") == "[True, True]"
