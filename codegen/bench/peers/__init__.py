"""Other libraries as contenders. To add one, write its function in `set_ups` and list it here."""

import os
from importlib import import_module

PEERS = {
    "numpy": ("numpy", "pip install numpy"),
    "torch": ("torch", "pip install torch"),
    "onnxruntime": ("onnxruntime onnx", "pip install onnxruntime onnx"),
    "xla": ("jax", "pip install jax"),
    "xnnpack": ("ai_edge_litert", "pip install ai-edge-litert"),
    "opencv": ("cv2", "pip install opencv-python-headless"),
    "onednn": ("codegen.bench.peers.onednn", "conda install -c conda-forge onednn"),
}
"""The modules that each peer needs, the first of which has its version, and how to get them."""


def find_version(peer: str) -> str | None:
    """If the peer is absent or too broken to load, print how to install it and return None."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # A benchmark should send nothing.
    modules, command = PEERS[peer]
    try:
        first, *_ = map(import_module, modules.split())
    except (ImportError, OSError, RuntimeError) as error:
        print(f"{peer} is absent ({error}): {command}")
        return None
    return str(first.__version__)
