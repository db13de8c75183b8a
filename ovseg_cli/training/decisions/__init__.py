"""Fitting the small classifiers behind the engine's decisions."""
