"""Describe: check what the user asked for, and state it as a frozen value."""
