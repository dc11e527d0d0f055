"""The self-organizing map: grid, sums, codebook, training and quality measures."""
