"""What both Slicer modules share: the panel, the scene, the worker process and first-use set-up."""
