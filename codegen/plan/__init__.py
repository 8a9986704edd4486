"""Plan: choose how each nest goes through memory.

The work is cut three times. Panels fit the private cache and are shared out among threads, strips
fit the first-level cache, and tiles fit the registers. `rules.py` says what is probably fast, and
`legality.py` what is correct. So a mistake in a rule costs time, and never a byte.
"""
