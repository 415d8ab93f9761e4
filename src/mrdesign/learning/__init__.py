"""Lightning and ONNX plumbing, shared by the estimator and the surrogate."""
