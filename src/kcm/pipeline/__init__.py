"""A build, an update and a removal, each as a list of steps."""
