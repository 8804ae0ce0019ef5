"""Pinned sources, readers, validation and the bundled sample."""
