"""Looking into a pipeline."""
