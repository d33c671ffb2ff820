"""Linear methods in the feature space of a kernel."""
