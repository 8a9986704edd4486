"""Load and call: check the arrays, find the compiled code for them, and run it."""
