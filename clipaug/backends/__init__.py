"""What runs stages: native, triton, torch and pil, and what they share."""
