"""What leaves the library: annotation files, enriched pages, the map page and plots."""
