"""Estimate: which legal strategy is probably fastest. A mistake here costs time, never a byte."""
