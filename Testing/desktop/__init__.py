"""The suite, pictures and timings that run inside desktop Slicer. `run.py` starts them."""
