"""Which keywords label a neuron or a topic."""
