"""Convert a safetensors checkpoint to int4 with block scales, and run it in onnxruntime.

    python int4_checkpoint.py FOLDER

converts FOLDER/model.safetensors, after making a small one if there is none. Matrices are taken to
be (inputs, outputs), as in GPT-2. `MatMulNBits` wants them transposed, which takes no extra pass.
"""

import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (numpy then knows bfloat16)
import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import codegen as cg

BLOCK = 32


def quantised(matrix):
    """Packed uint4 around a zero point of 8, and a scale for each block of a column."""
    inputs, outputs = matrix.shape
    low, high = cg.block_range(matrix, axis=0, block_size=BLOCK)
    peaks = np.maximum(high, -low, dtype=np.float32)
    scales = np.where(peaks > 0, peaks / 7, 1)  # a block of zeros still needs a scale
    to_int4 = cg.Quantize(scales, 8, dtype="uint4", axis=0, block_size=BLOCK, packed=True)
    packed = cg.transpose(matrix, convert=to_int4)
    return packed.reshape(outputs, inputs // BLOCK, BLOCK // 2), cg.transpose(scales)


def convert(source, destination):
    """Only one of the source's tensors is in memory at a time."""
    tensors = {}
    with safe_open(source, framework="numpy") as checkpoint:
        for name in checkpoint.offset_keys():
            tensor = checkpoint.get_tensor(name)
            if tensor.ndim == 2 and len(tensor) % BLOCK == 0:
                tensors[name], tensors[f"{name}.scales"] = quantised(tensor)
            else:
                tensors[name] = tensor
    save_file(tensors, destination)


def multiplied(x, packed, scales):
    sizes = {"K": x.shape[1], "N": len(packed), "bits": 4, "block_size": BLOCK}
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    weights = [numpy_helper.from_array(packed, "w"), numpy_helper.from_array(scales, "s")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "layer", *ends, weights)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


folder, random = Path(sys.argv[1]), np.random.default_rng(0)
source, destination = folder / "model.safetensors", folder / "model-int4.safetensors"
if not source.exists():
    shapes = {"up": (256, 1024), "down": (1024, 256), "bias": (256,)}
    folder.mkdir(parents=True, exist_ok=True)
    save_file({n: random.normal(0, 0.02, s).astype(np.float16) for n, s in shapes.items()}, source)

convert(source, destination)

converted = load_file(destination)
name = next(name for name in converted if f"{name}.scales" in converted)
with safe_open(source, framework="numpy") as checkpoint:
    matrix = checkpoint.get_tensor(name).astype(np.float32)
x = random.standard_normal((4, len(matrix)), np.float32)
y = multiplied(x, converted[name], converted[f"{name}.scales"])
print(f"{name}: off by {np.linalg.norm(y - x @ matrix) / np.linalg.norm(x @ matrix):.0%}")
