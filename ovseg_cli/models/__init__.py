"""The ONNX models: preparing, loading and calling them."""
