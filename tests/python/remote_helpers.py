"""What the tests of HTTP and S3 share."""

import os

import numpy as np

import voxmill as vm

SECRET = "hunter2hunter2"
QUERY = f"?sv=1&sig={SECRET}%2B/*"
KEYS = ("AKIATEST", SECRET + "key", SECRET + "token")
SMALL = np.random.default_rng(1).integers(1, 60000, (6, 40, 50), "uint16")
# Several blocks of the cache.
LARGE = np.random.default_rng(2).integers(1, 60000, (5, 300, 400), "uint16")

STORES = {
    "v2": {"zarr_format": 2},
    "v2 plain": {"zarr_format": 2, "compressors": None},
    "v3": {},
    "sharded": {"shards": (4, 32, 32)},
    "sharded plain": {"shards": (4, 32, 32), "compressors": None},
    "index first": {"shards": {"shape": (4, 32, 32), "index_location": "start"}},
}


def read(name, **options):
    return np.asarray(vm.open(name, **options))


def same(ours, expected):
    np.testing.assert_array_equal(ours, expected, strict=True)


def voxels_of(name):
    return SMALL if name in STORES else LARGE


def is_voxels(request):
    """Of a chunk, or of a block after a file's first."""
    if ".zarr" in request.path:
        return request.path[-1].isdigit()
    return not request.headers.get("Range", "bytes=0-").startswith("bytes=0-")


def on_voxels(fault):
    return lambda request: fault if is_voxels(request) else None


def refusal(voxmill, *arguments, status=1, patience=None):
    variables = {"VOXMILL_RETRY_SECONDS": str(patience)} if patience else {}
    line = voxmill.error(*arguments, status=status, env=os.environ | variables)
    assert SECRET not in line
    return line
