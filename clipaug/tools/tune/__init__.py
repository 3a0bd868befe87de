"""`ca.tune`: a short measured search over a loader's settings."""
