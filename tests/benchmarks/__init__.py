"""Benchmarks that no command runs. Each is a script: `python -m tests.benchmarks.NAME`."""
