"""Compile C, keep the libraries in a cache on disk, and load them. Start at `library.py`."""
