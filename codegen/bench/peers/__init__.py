"""Other libraries as contenders. To add one, write its function in `set_ups` and list it here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from math import inf

from codegen.bench.harness import Contender, check_result, least_seconds
from codegen.bench.job import Job, SetUp, as_bytes
from codegen.bench.peers import set_ups
from codegen.describe.arguments import Array


@dataclass(frozen=True)
class Peer:
    name: str
    set_ups: Callable[[Job], Iterator[SetUp]]
    modules: str
    """What it imports. The first gives the version."""
    packages: str
    """What its installer calls those."""
    installer: str = "pip install"
    has_blocks: bool = False

    def version(self) -> str:
        """Raises `ImportError` if the peer is absent, or too broken to load."""
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # a benchmark should send nothing
        try:
            modules = [import_module(name) for name in self.modules.split()]
        except (OSError, RuntimeError) as error:
            raise ImportError(error) from error
        return str(modules[0].__version__)

    def best_set_up(self, job: Job, expected: Array) -> Contender | None:
        """The fastest set-up, checked against the `expected` bytes; None if it has none."""
        best, least = None, inf
        try:
            for set_up in self.set_ups(job):
                self.check(set_up, expected)
                if (seconds := least_seconds(set_up.run)) < least:
                    best, least = set_up.run, seconds
        except Exception as error:  # each has its own kinds, and none is worth losing a long run
            case = f"{job.src.dtype} {job.src.shape}, perm {job.perm}"
            warnings.warn(f"{self.name} failed on {case}: {error}", RuntimeWarning, stacklevel=2)
        return best

    def check(self, set_up: SetUp, expected: Array) -> None:
        """Run it over wrong bytes, which also touches its output."""
        as_bytes(set_up.output())[:] = ~expected
        set_up.run()
        check_result(self.name, as_bytes(set_up.output()), expected)


PEERS = (
    Peer("numpy", set_ups.in_numpy, "numpy", "numpy"),
    Peer("torch", set_ups.in_torch, "torch", "torch"),
    Peer("onnxruntime", set_ups.in_onnxruntime, "onnxruntime onnx", "onnxruntime onnx"),
    Peer("xla", set_ups.in_xla, "jax", "jax"),
    Peer("xnnpack", set_ups.in_xnnpack, "ai_edge_litert", "ai-edge-litert"),
    Peer("opencv", set_ups.in_opencv, "cv2", "opencv-python-headless"),
    Peer(
        "onednn",
        set_ups.in_onednn,
        "codegen.bench.peers.onednn",
        "onednn",
        "conda install -c conda-forge",
        has_blocks=True,
    ),
)
