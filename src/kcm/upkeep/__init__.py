"""Keep a map's sums, vocabulary and table in step as documents fade, change and leave."""
