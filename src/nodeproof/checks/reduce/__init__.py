"""Sums of an array, checked against a golden sum from the CPU."""
