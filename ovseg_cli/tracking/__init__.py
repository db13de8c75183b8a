"""From frames to tracks: scheduling, propagation and association."""
