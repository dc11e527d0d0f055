"""The document table: what a map keeps of each document, and how documents are told apart."""
