from itertools import islice

import pytest

from codegen.bench import view_loops
from codegen.bench.harness import Options


@pytest.mark.slow
def test_each_loop_gives_numpys_result_through_views_and_by_hand(monkeypatch):
    pytest.importorskip("numba")
    monkeypatch.setattr(view_loops, "MAPS", (2, 16, 4, 6))
    monkeypatch.setattr(view_loops, "FILTERS", (2, 5, 3, 3))
    # Every other job is enough to meet each loop, each dtype and each compiler.
    jobs = list(islice(view_loops.jobs(Options()), 0, None, 2))
    for job in jobs:
        assert job.check(job.ours["specialised"]), job.name
        assert job.check(*job.rivals["by hand"]), job.name
    assert {job.name.rpartition(", ")[2] for job in jobs} == {"-O2", "-O3", "numba"}
