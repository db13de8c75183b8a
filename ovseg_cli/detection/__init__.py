"""Images and class queries in; boxes with probabilities out."""
