"""Build and update a map: the stages in order, from documents to a `State`."""
