"""Plan: decide how a nest of loops is run on a target.

The work is cut three times. Blocks fit the private cache and are shared out among threads; strips
fit the first-level cache; tiles fit the registers.
"""
