"""Write and run the exports that are one file: a graph for ONNX Runtime or for torch."""
