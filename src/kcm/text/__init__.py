"""From text to binary rows: normalise, segment, learn phrases and a vocabulary."""
