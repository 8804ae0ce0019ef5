"""Samples, log-probabilities and token distributions from any back end, and their store."""
