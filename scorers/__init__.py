"""Text and numbers in, scores out. Nothing here imports torch or the harness."""
