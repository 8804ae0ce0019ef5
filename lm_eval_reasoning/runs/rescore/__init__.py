"""`rescore`: new scores for a run's saved generations."""
