"""Directions chosen against labels, noise or a second view."""
