"""Runs checks in worker processes and gathers their results into a report."""
