"""Probabilistic models with hidden variables."""
