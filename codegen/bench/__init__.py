"""The benchmark. `harness.py` says what a suite is, and `suites.py` lists them."""
