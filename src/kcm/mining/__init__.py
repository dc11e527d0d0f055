"""Answers from a trained map: labels, topics, related keywords, annotation, search."""
