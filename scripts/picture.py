"""usage: python scripts/picture.py BUILD docs/demo.png

Draws the README's picture from what `make demo` left in BUILD/demo: the phantom's plain maximum
projection, and beside it the demo's result. It needs NumPy and Pillow.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

# The same part of each, and each stretched over its own range.
VIEW = "crop y=0:320 x=300:740 ! rescale uint8 percentiles=0.5,99.8"
GAP = 8


def panel(build: Path, name: str, pipeline: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "panel.npy"
        command, source = build.absolute() / "voxmill", build / "demo" / name
        subprocess.run([command, "run", source, "-o", path, pipeline], check=True)
        return np.load(path)


def main(build: Path, output: Path) -> None:
    before = panel(build, "phantom.tif", f"project max ! {VIEW}")
    after = panel(build, "max.tif", VIEW)
    gap = np.full((len(before), GAP), 255, np.uint8)
    Image.fromarray(np.hstack([before, gap, after])).save(output, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
