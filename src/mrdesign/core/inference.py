"""Running an ONNX file. Estimators and the surrogate are small, so each runs fastest on one core."""

import onnxruntime


def open_network(content: bytes) -> onnxruntime.InferenceSession:
    """A session for the bytes of an ONNX file, which threads may share."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # failures are raised, so they need not be printed too
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
