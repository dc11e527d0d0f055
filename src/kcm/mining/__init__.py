"""What a trained map says: labels, topics and the search index."""
