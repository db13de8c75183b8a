"""Adapting the masker's decoder to small inputs, with itself at full size as the teacher."""
