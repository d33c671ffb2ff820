"""Models that rebuild the data from a few components."""
