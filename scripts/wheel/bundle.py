"""Bundles a wheel's libraries and their licences, and refuses a wheel that must not be published.

usage: bundle.py WHEEL LIBRARIES DIST
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PLATFORM = "manylinux_2_28_x86_64"
MOST_BYTES = 60_000_000
# What `build` links statically.
STATIC = ["libcairo.a", "libexpat.a"]
# Packages whose licence texts are in another one.
LICENSED_IN = {"libfreetype6": "freetype"}
# What every machine with Python has. auditwheel would also count on others, such as X11.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|z|gcc_s|stdc\+\+))\.so")

Package = dict[str, Any]


def output_of(*words: str | Path, **options: Any) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def is_only_gpl(licence: str) -> bool:
    """Whether an SPDX expression leaves no choice but the GPL."""
    return all(re.search(r"(?<!L)GPL", choice) for choice in re.split("(?i) or ", licence))


def packages_of(names: list[str], libraries: Path) -> list[Package]:
    """The conda packages that hold these files of lib/."""
    found = [json.loads(path.read_text()) for path in libraries.glob("conda-meta/*.json")]
    known = {package["name"]: package for package in found}
    owners = {file: package["name"] for package in found for file in package["files"]}
    needed = {owners[f"lib/{name}"] for name in names}
    return [known[LICENSED_IN.get(name, name)] for name in sorted(needed)]


def add_licences(packages: list[Package], libraries: Path, folder: Path) -> None:
    folder.mkdir()
    lines = ["The wheel holds these libraries. The recipe and source of each is named there.", ""]
    for package in packages:
        title = f"{package['name']}-{package['version']}"
        if (libraries / f"licences/{title}.txt").exists():
            continue
        if is_only_gpl(package["license"]):
            sys.exit(f"{title} is under the GPL ({package['license']}), and cannot be bundled")
        texts = Path(package["extracted_package_dir"], "info/licenses").rglob("*")
        # Where the GPL is one choice of several, another one is taken.
        kept = [text for text in sorted(texts) if text.is_file() and not is_only_gpl(text.name)]
        if not kept:
            sys.exit(f"{title} has no licence text")
        (folder / f"{title}.txt").write_bytes(b"\n\n".join(text.read_bytes() for text in kept))
        choices = [c for c in re.split("(?i) or ", package["license"]) if not is_only_gpl(c)]
        lines.append(
            f"{title} ({' or '.join(choices)}): https://anaconda.org/conda-forge/{package['name']}"
        )
    for text in sorted(libraries.glob("licences/*.txt")):
        (folder / text.name).write_bytes(text.read_bytes())
        lines.append(f"{text.stem}: scripts/wheel/CMakeLists.txt in voxmill's source")
    lines += ["", "Portions are copyright The FreeType Project (https://freetype.org)."]
    lines += ["This software is based in part on the work of the Independent JPEG Group.", ""]
    (folder / "README.txt").write_text("\n".join(lines))


def check_needs(tree: Path, programs: list[Path]) -> None:
    """Every library that is needed is in the wheel or the system's."""
    own = {path.name: path for path in tree.rglob("*.so*")}
    for path in [*own.values(), *programs]:
        for folder in output_of("patchelf", "--print-rpath", path).replace(":", " ").split():
            if not folder.startswith("$ORIGIN"):
                sys.exit(f"{path.name} would load libraries from {folder}")
        for name in output_of("patchelf", "--print-needed", path).split():
            if not SYSTEM.match(name) and (name not in own or not path.is_relative_to(tree)):
                sys.exit(f"{path.name} needs {name}, which a user's machine may lack")


def main(wheel: Path, libraries: Path, dist: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        repair = ["auditwheel", "repair", "--plat", PLATFORM, "--only-plat", "--wheel-dir"]
        output_of(*repair, work, wheel, env=os.environ | {"LD_LIBRARY_PATH": f"{libraries}/lib"})
        output_of("wheel", "unpack", "--dest", work / "tree", *work.glob("*.whl"))
        (tree,) = (work / "tree").iterdir()
        shims = [*libraries.parent.glob("voxmill/voxmill-*-shim")]
        check_needs(tree, [tree / "voxmill/voxmill", *shims])
        # auditwheel has put a hash into each name.
        names = [
            re.sub(r"(_own)?-[0-9a-f]{8}\.", ".", path.name) for path in tree.glob("voxmill.libs/*")
        ]
        (licences,) = tree.glob("*.dist-info/licenses")
        add_licences(packages_of(names + STATIC, libraries), libraries, licences / "bundled")
        (work / "packed").mkdir()
        output_of("wheel", "pack", "--dest-dir", work / "packed", tree)
        (made,) = (work / "packed").iterdir()
        size = made.stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"{made.name} has {size} bytes, and must stay under {MOST_BYTES}")
        dist.mkdir(exist_ok=True)
        (dist / made.name).write_bytes(made.read_bytes())
        print(f"Made {dist / made.name}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
