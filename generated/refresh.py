"""Rewrite the gallery: `make gallery`. Each file is what `python -m codegen emit` prints."""

import subprocess
import sys
from pathlib import Path

GALLERY = {
    "nchw_to_nhwc_f32_avx512": (
        "transpose --perm 0,2,3,1 --dtype float32 --shape 1,32,28,48 --target avx512"
    ),
    "rgb_to_planar_u8_neon": "transpose --perm 2,0,1 --dtype uint8 --shape 224,224,3 --target neon",
    "any_matrix_f32_avx2": "transpose --perm 1,0 --dtype float32 --target avx2",
    "nchw_to_nchw8c_f32_avx2": (
        "relayout --shape 1,19,28,28 --dtype float32 --from NCHW --to NCHW8c --target avx2"
    ),
    "normalize_rgb_u8_avx2": (
        "transpose --perm 2,0,1 --dtype uint8 --shape 224,224,3 --target avx2"
        " --normalize 123.675,116.28,103.53:58.395,57.12,57.375 --axis 2"
    ),
    "filter_ohwi": "access --shape 64,3,7,7 --dtype float32 --axes OIHW --order OHWI",
}


def emitted(name: str) -> bytes:
    options = [*GALLERY[name].split(), "--name", name]
    return subprocess.check_output([sys.executable, "-m", "codegen", "emit", *options])


if __name__ == "__main__":
    for name in GALLERY:
        Path(__file__).with_name(f"{name}.c").write_bytes(emitted(name))
