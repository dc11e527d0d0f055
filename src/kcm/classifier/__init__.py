"""A two-layer tanh network for tables and documents, with its sweep and feature relevance."""
