"""Fine-tuning the baselines."""
