"""Render: print a plan as C. Everything was decided before; this only names and formats."""
