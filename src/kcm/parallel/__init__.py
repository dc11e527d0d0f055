"""Parallel execution: threads, worker processes, and corpora as chunks."""
