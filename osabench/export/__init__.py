"""A network's streaming step as an ONNX file: writing, quantising and running it."""
