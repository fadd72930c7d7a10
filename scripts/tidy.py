"""Runs clang-tidy once on each C file of the project, several at a time."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# By default the analyser takes 225,000 steps through a function, and many minutes more in all.
DEPTH = [
    f"--extra-arg={word}" for word in ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=25000"]
]


def project_sources() -> list[Path]:
    """The largest first, so that no long check starts last."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    command += ["*.c", "*.cpp"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return sorted((ROOT / name for name in names if name), key=lambda path: -path.stat().st_size)


def one_command_each(build: Path) -> list[dict[str, str]]:
    """A SIMD file is compiled many times over. The files take the variants in turn, so that the
    branches of the headers that they share are still covered."""
    commands = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands[entry["file"]].append(entry)
    single = [entries[0] for entries in commands.values() if len(entries) == 1]
    repeated = [entries for entries in commands.values() if len(entries) > 1]
    return single + [entries[turn % len(entries)] for turn, entries in enumerate(repeated)]


def passes(database: str, source: Path) -> bool:
    command = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", "-p", database]
    result = subprocess.run([*command, *DEPTH, source], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder that CMake has configured")
    parser.add_argument("sources", type=Path, nargs="*", help="default: every C file")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    sources = arguments.sources or project_sources()
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(arguments.jobs) as pool:
        commands = json.dumps(one_command_each(arguments.build))
        Path(database, "compile_commands.json").write_text(commands)
        clean = sum(pool.map(lambda source: passes(database, source), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return int(clean < len(sources))


if __name__ == "__main__":
    sys.exit(main())
