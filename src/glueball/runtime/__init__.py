"""Arrays, dispatch, the tape and the caches: everything that happens when an operator is called."""
