"""Checks that each folder of src/io includes only itself and the folders before it, and that
only storage/ includes the headers of POSIX for files and processes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["storage", "codec", "meta", "layout", "formats", "input", "output", "tables"]
POSIX = re.compile(
    r"#\s*include (<(sys/\w+|linux/\w+|dirent|fcntl|ftw|glob|libgen|poll|spawn|unistd)\.h>"
    r'|"io/storage/probe\.h")'
)


def faults(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.[ch]")):
        layer = path.relative_to(root).parts[0]
        if layer == "io.h":
            continue
        if layer not in LAYERS:
            yield f"{path}: lies in none of {', '.join(LAYERS)}"
            continue
        if layer != "storage" and (found := POSIX.search(path.read_text())):
            yield f"{path}: only storage/ may include {found[1]}"
        earlier = LAYERS[: LAYERS.index(layer) + 1]
        allowed = ("voxmill.h", "base/", *(f"io/{name}/" for name in earlier))
        for header in re.findall(r'^\s*#\s*include "(.*)"', path.read_text(), re.MULTILINE):
            if not header.startswith(allowed) or ".." in header:
                yield f"{path}: {layer}/ may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
