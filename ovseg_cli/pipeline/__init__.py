"""The stages in order: jobs, workers and live input."""
