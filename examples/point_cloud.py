"""Read a padded point cloud, as PCL and ROS store one, into a column for each field."""

import numpy as np

import codegen as cg

# Each point takes 32 bytes, of which 14 are padding.
POINT = np.dtype(
    {
        "names": ["xyz", "intensity", "ring"],
        "formats": [("<f4", 3), "<f4", "<u2"],
        "offsets": [0, 16, 20],
        "itemsize": 32,
    }
)

random = np.random.default_rng(0)
scan = {
    "xyz": random.normal(size=(100_000, 3)),
    "intensity": random.random(100_000),
    "ring": random.integers(64, size=100_000, dtype="uint8"),
}
message = cg.to_records(scan, POINT).tobytes()  # what a sensor would send

columns = cg.to_columns(np.frombuffer(message, POINT))  # one pass over the message
features = cg.concatenate([columns["xyz"], columns["intensity"][:, None]], axis=1)
print({name: column.shape for name, column in columns.items()}, features.shape)
