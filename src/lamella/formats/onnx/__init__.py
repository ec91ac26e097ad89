"""Programs and lookups as ONNX graphs."""
