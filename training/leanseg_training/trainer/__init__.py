"""The training loop and its batches, for a CPU or a GPU. It reads only the prepared cache."""
