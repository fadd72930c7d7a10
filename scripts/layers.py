"""Checks that each folder of src/io includes only itself and the folders before it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["storage", "codec", "meta", "layout", "formats", "input", "output", "tables"]


def faults(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.[ch]")):
        layer = path.relative_to(root).parts[0]
        if layer == "io.h":
            continue
        if layer not in LAYERS:
            yield f"{path}: lies in none of {', '.join(LAYERS)}"
            continue
        earlier = LAYERS[: LAYERS.index(layer) + 1]
        allowed = ("voxmill.h", "base/", *(f"io/{name}/" for name in earlier))
        for header in re.findall(r'^\s*#\s*include "(.*)"', path.read_text(), re.MULTILINE):
            if not header.startswith(allowed) or ".." in header:
                yield f"{path}: {layer}/ may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
