"""The model as one ONNX file, whole or distilled."""
