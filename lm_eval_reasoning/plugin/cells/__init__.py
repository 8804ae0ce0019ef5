"""A grid's cells in the harness: what a worker process of `batch` does."""
