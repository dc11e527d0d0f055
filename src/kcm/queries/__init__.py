"""What a fitted map can be asked: annotations, related keywords, search and the directory."""
