"""Prepare data for, train, score and export LeanSeg models. Runs without Slicer."""
