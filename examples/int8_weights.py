"""Convert convolution weights from float32 OIHW, as PyTorch has them, to int8 OHWI for LiteRT.

Each output channel has its own scale. One pass quantizes and reorders.
"""

import numpy as np

import codegen as cg

weights = np.random.default_rng(0).normal(0, 0.1, (64, 32, 3, 3)).astype(np.float32)

low, high = cg.block_range(weights, axis=0)
peaks = np.maximum(high, -low)
scales = np.where(peaks > 0, peaks / 127, 1)  # a pruned channel still needs a scale
packed = cg.relayout(weights, "OIHW", "OHWI", convert=cg.Quantize(scales, axis="O"))

restored = cg.relayout(packed, "OHWI", "OIHW", convert=cg.Dequantize(scales, axis="O"))
print(f"{packed.dtype} {packed.shape}, off by at most {np.abs(restored - weights).max():.4f}")
