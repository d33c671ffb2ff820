"""Computations that every method shares: blocks, moments, eigenproblems, kernels."""
