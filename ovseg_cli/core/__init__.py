"""Types, geometry, masks, settings and errors. It imports nothing else of ours."""
