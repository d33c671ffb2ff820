"""Decompositions of arrays with more than two axes."""
