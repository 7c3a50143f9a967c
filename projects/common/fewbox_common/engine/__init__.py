"""Training, running and saving models."""
