"""The only package that imports torch: the fast network, its training, and ONNX export."""
