"""Build: turn C text into a shared library on disk."""
