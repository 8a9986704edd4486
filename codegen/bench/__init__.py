"""The benchmark. `suites.py` lists its jobs, and `harness.py` checks and times them."""
