import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from codegen.build import log
from codegen.call.stock import stock

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    for name in ("CODEGEN_TARGET", "CODEGEN_NUM_THREADS", "CODEGEN_COMPILE"):
        os.environ.pop(name, None)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores Ctrl-C.


@pytest.fixture(autouse=True)
def no_thread_setting(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # a Dask cluster leaves it set


@pytest.fixture(autouse=True)
def no_silent_fallback(monkeypatch):
    """A kernel that fails to build or load warns only once, and that must fail this very test."""
    monkeypatch.setattr(log, "_has_warned", False)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CODEGEN_CACHE_DIR"] = str(tmp_path_factory.mktemp("kernels"))
    assert stock()  # after an edit they are built again, which no test's compiler should see
