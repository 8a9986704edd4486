"""Tiles: the boxes of items that are loaded, shuffled in registers and stored."""
