"""Images in, onnxruntime, maps out. Nothing here imports torch."""
