"""Ranking passages for a query."""
