"""Harness models, a module a system."""
