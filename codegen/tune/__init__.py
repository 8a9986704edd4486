"""Time things, and search for the fastest plan."""
