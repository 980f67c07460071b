"""Linear algebra on batches of matrices, which lie in the last two axes."""
