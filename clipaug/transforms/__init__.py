"""What users compose, a file for each family."""
