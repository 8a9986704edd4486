"""Strategies: the legal ways to take a nest through memory. Nothing here guesses at speed.

The work is cut three times. Panels fit the private cache and are shared out among threads; strips
fit the first-level cache; tiles fit the registers.
"""
