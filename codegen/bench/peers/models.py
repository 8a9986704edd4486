"""Models of one transpose, for the peers that only run models."""

from importlib import import_module

import numpy as np

from codegen.bench.job import Job


def onnx_model(job: Job) -> bytes:
    helper = import_module("onnx.helper")
    item = helper.np_dtype_to_tensor_dtype(job.src.dtype)
    graph = helper.make_graph(
        [helper.make_node("Transpose", ["src"], ["dst"], perm=job.perm)],
        "transpose",
        [helper.make_tensor_value_info("src", item, job.src.shape)],
        [helper.make_tensor_value_info("dst", item, job.dst.shape)],
    )
    # onnx's own defaults are often newer than onnxruntime reads.
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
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
