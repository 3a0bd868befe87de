"""Backends run stages. They know nothing of transforms."""
