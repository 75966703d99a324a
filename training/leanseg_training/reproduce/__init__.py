"""Reproduce the tables of the two papers."""
