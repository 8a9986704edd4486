"""Rewrite the gallery: `make gallery`. Each file is what `python -m codegen emit` prints."""

import subprocess
import sys
from pathlib import Path

GALLERY = {
    "nchw_to_nhwc_f32_avx512": "transpose --perm 0,2,3,1 --dtype float32 --shape 1,32,28,48",
    "rgb_to_planar_u8_neon": "transpose --perm 2,0,1 --dtype uint8 --shape 224,224,3",
    "any_matrix_f32_avx2": "transpose --perm 1,0 --dtype float32",
}


def emitted(name: str) -> bytes:
    target = name.rpartition("_")[2]
    options = [*GALLERY[name].split(), "--target", target, "--name", name]
    return subprocess.check_output([sys.executable, "-m", "codegen", "emit", *options])


if __name__ == "__main__":
    for name in GALLERY:
        Path(__file__).with_name(f"{name}.c").write_bytes(emitted(name))
