"""A corpus index on disk: building it, checking it and searching it."""
