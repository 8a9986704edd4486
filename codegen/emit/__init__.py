"""Emit: turn a plan into a tree of statements, and print that as C."""
