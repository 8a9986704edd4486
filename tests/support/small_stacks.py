"""A script that plans, compiles and runs the kernels with the most buffers on a 64 KiB stack."""

ON_A_SMALL_STACK = """
import threading, numpy as np, codegen as cg
import numpy.random  # which a newer Python cannot parse on so small a stack
threading.stack_size(64 * 1024)
results = []

def work():
    for dtype, shape, fixed in [("f4", (2051, 1100), 0), ("u1", (7001, 1300), 1),
                                ("u2", (4096, 2048), 1)]:
        a = np.random.default_rng(0).integers(99, size=shape, dtype="u1").astype(dtype)
        kernel = cg.transpose_kernel((1, 0), dtype, shape if fixed else None)
        results.append(all((kernel(a, threads=n) == a.T).all() for n in (1, 3)))

thread = threading.Thread(target=work)
thread.start()
thread.join()
assert threading.stack_size() == 64 * 1024
print(results)
"""
