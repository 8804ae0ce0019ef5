"""Work on whole runs."""
