"""Grids of runs. Nothing here imports torch or the harness's evaluator: workers do."""
