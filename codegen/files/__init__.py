"""Transpose .npy files of any size, a block at a time."""
