"""Files: the container format, its upgrades, and atomic replacement."""
