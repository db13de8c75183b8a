"""The fast aggregator: SegFS with a temporal prior."""
