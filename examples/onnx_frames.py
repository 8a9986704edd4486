"""Feed camera frames to an ONNX model. Needs: pip install onnx onnxruntime

Frames come as uint8 rows of BGR pixels, and the model takes normalized float32 planes of RGB.
One pass swaps the channels, normalizes and transposes, straight into the batch.
"""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import codegen as cg

MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
HEIGHT, WIDTH = 224, 224


def tiny_model() -> bytes:
    """Stands in for a real network: it gives each channel's brightest value."""
    images = helper.make_tensor_value_info("images", TensorProto.FLOAT, ["N", 3, HEIGHT, WIDTH])
    peaks = helper.make_tensor_value_info("peaks", TensorProto.FLOAT, ["N", 3, 1, 1])
    node = helper.make_node("GlobalMaxPool", ["images"], ["peaks"])
    graph = helper.make_graph([node], "tiny", [images], [peaks])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


frames = np.random.default_rng(0).integers(0, (64, 128, 256), (4, HEIGHT, WIDTH, 3), np.uint8)

normalize = cg.Normalize(MEAN, STD, axis=2)
batch = np.empty((len(frames), 3, HEIGHT, WIDTH), np.float32)
for frame, slot in zip(frames, batch):
    cg.transpose(frame[..., ::-1], (2, 0, 1), convert=normalize, out=slot)

session = onnxruntime.InferenceSession(tiny_model(), providers=["CPUExecutionProvider"])
(peaks,) = session.run(None, {"images": batch})
print("red, green and blue peaks of the first frame:", peaks[0].ravel())
