"""Clips on disk, which are decoded only as far as they are read."""
