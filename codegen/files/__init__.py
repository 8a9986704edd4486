"""Transpose .npy files of any size, a slab at a time."""
