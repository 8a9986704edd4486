"""Models of one job, for the peers that only run models."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from codegen.bench.job import Job
from codegen.describe.arguments import Array


def onnx_model(job: Job) -> bytes:
    item = import_module("onnx.helper").np_dtype_to_tensor_dtype(job.src.dtype)
    ends = (item, job.src.shape), (item, job.dst.shape)
    return onnx_chain([("Transpose", {"perm": job.perm})], *ends, opset=13)


def onnx_chain(
    steps: Sequence[tuple[str, dict[str, Any]]],
    src: tuple[int, Sequence[int]],
    dst: tuple[int, Sequence[int]],
    scale: Array | None = None,
    opset: int = 21,
) -> bytes:
    """Operators with their attributes, each fed by the one before. An end is a type and a shape."""
    onnx = import_module("onnx")
    helper, names = onnx.helper, ["src", *map(str, range(1, len(steps))), "dst"]
    nodes = [
        helper.make_node(kind, [given, *["scale"] * ("Linear" in kind)], [made], **attributes)
        for (kind, attributes), given, made in zip(steps, names, names[1:])
    ]
    ends = [
        [helper.make_tensor_value_info(name, *end)] for name, end in [("src", src), ("dst", dst)]
    ]
    constants = [] if scale is None else [onnx.numpy_helper.from_array(scale, "scale")]
    graph = helper.make_graph(nodes, "chain", *ends, constants)
    # onnx's own defaults are often newer than onnxruntime reads.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
    return bytes(model.SerializeToString())


def litert_model(job: Job) -> bytes:
    """Tensor 0 is the input, and tensor 1 the output."""
    schema = import_module("ai_edge_litert.schema_py_generated")
    item = getattr(schema.TensorType, job.src.dtype.name.upper())
    # XNNPACK takes integers only if they are quantised.
    scale = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    tensors = [
        schema.TensorT(array.shape, item, quantization=scale if array.dtype.kind == "i" else None)
        for array in (job.src, job.dst)
    ]
    tensors.append(schema.TensorT([len(job.perm)], schema.TensorType.INT32, buffer=1))
    operator = schema.OperatorT(inputs=[0, 2], outputs=[1])
    code = schema.BuiltinOperator.TRANSPOSE
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[1], operators=[operator])],
        buffers=[schema.BufferT(), schema.BufferT(np.array(job.perm, "<i4").view(np.uint8))],
    )
    builder = import_module("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
