"""Datasets and collation."""
