"""The slow model's graphs, traced from transformers modules."""
