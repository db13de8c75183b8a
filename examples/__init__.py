"""The example clip, which `ovseg bench` uses, and scripts that show the Python API."""
