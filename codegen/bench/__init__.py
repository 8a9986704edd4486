"""The benchmark: cases, contenders, and a fair way to time them."""
