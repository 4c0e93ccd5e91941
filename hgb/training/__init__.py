"""The one training loop, and each task's decoder and loss. Nothing here can reach a dataset."""
