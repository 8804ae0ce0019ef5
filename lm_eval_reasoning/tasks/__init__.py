"""Benchmark hooks, a module a benchmark."""
