"""Tuning a pipeline by eye, in a notebook."""
