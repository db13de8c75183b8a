"""The bundled graphs and trained weights, installed as `ovseg_weights`."""
