"""Generation and scoring on transformers models."""
