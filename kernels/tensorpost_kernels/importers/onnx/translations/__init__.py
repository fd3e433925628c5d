"""One module for each family of ONNX operators. All are imported before a model is read."""
