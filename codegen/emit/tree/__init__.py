"""Statements: a kernel as a tree, which templates print and the tests interpret."""
