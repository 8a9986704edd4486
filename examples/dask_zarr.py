"""Relayout a Zarr store, chunk by chunk, on Dask workers. Needs: pip install distributed zarr

    python dask_zarr.py FOLDER [SCHEDULER]

It makes FOLDER/nhwc.zarr, and converts that to FOLDER/nchw.zarr. Without a scheduler's address it
starts workers on this machine. A cluster's workers need tensor-codegen, and must all see FOLDER.
"""

import sys

import dask.array as da
from distributed import Client

import codegen as cg


def main(folder: str, scheduler: str | None = None) -> None:
    with Client(scheduler) if scheduler else Client(n_workers=2, dashboard_address=None):
        sample = da.random.default_rng(0).integers(
            0, 256, (10, 256, 256, 3), dtype="uint8", chunks=(4, 256, 256, 3)
        )
        sample.to_zarr(f"{folder}/nhwc.zarr")

        images = da.from_zarr(f"{folder}/nhwc.zarr")
        planes = cg.relayout(images, "NHWC", "NCHW", convert=cg.Normalize(0, 255))  # still lazy
        planes.to_zarr(f"{folder}/nchw.zarr")
        print(f"{images.dtype} {images.shape} -> {planes.dtype} {planes.shape}")


if __name__ == "__main__":  # worker processes import this file too
    main(*sys.argv[1:])
