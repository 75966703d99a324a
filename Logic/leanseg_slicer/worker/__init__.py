"""The worker process, its client and the protocol between them."""
