"""What a fitted map holds, and how that is written to a file."""
