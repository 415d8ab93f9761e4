"""A torch module as one self-contained ONNX file."""

import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

from mrdesign.learning.trainer import quiet


def export_onnx(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    metadata: Mapping[str, str],
    batch_axis: str = "batch",
) -> bytes:
    """The file's bytes. `inputs` are named examples, in argument order, whose first axis (≥ 2) is free."""
    free = torch.export.Dim(batch_axis)
    shapes = torch.export.ShapesCollection()
    for example in inputs.values():
        shapes[example] = {0: free}
    examples = tuple(inputs.values())
    with quiet("torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            examples,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(module, examples),
            dynamo=True,
            external_data=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The exporter notes source paths and stack traces of this machine on every part.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    onnx.helper.set_model_props(model, dict(metadata))
    return bytes(model.SerializeToString())
