"""Nodes in and out of the scene, the records of results, their tables, and the views."""
