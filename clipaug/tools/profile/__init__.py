"""What each stage of a pipeline costs."""
