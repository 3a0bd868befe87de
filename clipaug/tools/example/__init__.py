"""A drawn scene with exact targets, for trying things with no download."""
