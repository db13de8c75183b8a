"""Frames in, overlay video out."""
