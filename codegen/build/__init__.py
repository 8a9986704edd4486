"""Build: turn C text into a loaded library, by way of a cache on disk."""
