"""What every estimator does: validation, the iteration loop, the shared transforms."""
