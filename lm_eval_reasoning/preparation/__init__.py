"""Building task files from raw sources."""
