"""Speed, memory and quality figures for the docs. Run each from Testing, as python -m benchmarks.NAME."""
