"""A clip's store, its corrections, and the output directory's index."""
