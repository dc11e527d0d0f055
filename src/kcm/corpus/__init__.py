"""From files and columns to Documents, one module a format."""
