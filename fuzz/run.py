"""Fuzzes each target under AddressSanitizer and UndefinedBehaviorSanitizer."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import Seeds

# No input of this size may ask for a large block, or hang.
LIMITS = ["-max_len=8192", "-len_control=100", "-malloc_limit_mb=64", "-timeout=30"]
DICTIONARY = Path(__file__).resolve().with_name("words.dict")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fuzzer", type=Path, help="what it learns and finds is kept beside it")
    parser.add_argument("voxmill", type=Path, help="the command, which writes seeds")
    parser.add_argument("targets", nargs="*", help="default: all")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--seconds", type=int, help="a target, going on from earlier runs")
    length.add_argument("--runs", type=int, help="a target, from a fixed random seed")
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def all_targets(fuzzer: Path) -> list[str]:
    command = [*launcher(), str(fuzzer)]
    environment = os.environ | {"VOXMILL_FUZZ_TARGET": ""}
    listing = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    return listing.stdout.split() or sys.exit(f"{fuzzer} names no target: {listing.stderr}")


def launcher() -> list[str]:
    """Older sanitizer runtimes crash under the wide address randomisation of newer kernels."""
    works = subprocess.run("setarch -R true", shell=True, capture_output=True, check=False)
    return [] if works.returncode else ["setarch", "-R"]


def fuzz(target: str, arguments: argparse.Namespace, scratch: Path) -> bool:
    fuzzer = arguments.fuzzer.resolve()
    if arguments.runs is None:
        corpus = fuzzer.parent / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        length = [f"-max_total_time={arguments.seconds}", corpus]
    else:
        length = [f"-runs={arguments.runs}", "-seed=1", "-reload=0"]
    options = [*LIMITS, f"-dict={DICTIONARY}", f"-artifact_prefix={fuzzer.parent}/{target}-"]
    result = subprocess.run(
        [*launcher(), fuzzer, *options, *length, scratch / target],
        env=os.environ | {"VOXMILL_FUZZ_TARGET": target, "TMPDIR": str(scratch)},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", result.stderr, re.MULTILINE)
    if result.returncode == 0 and done:
        print(f"{target}: {done[1]} runs reached {done[2]} edges", flush=True)
        return True
    said = [line for line in result.stderr.splitlines() if not re.match(r"#\d+\s", line)]
    print(*said[-100:], sep="\n")
    print(f"{target} FAILED. Repeat it with VOXMILL_FUZZ_TARGET={target} {fuzzer} FILE", flush=True)
    return False


def main() -> int:
    arguments = parse_arguments()
    targets = arguments.targets or all_targets(arguments.fuzzer.resolve())
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.jobs) as pool:
        scratch = Path(folder)
        seeds = Seeds(arguments.voxmill.resolve(), scratch)
        runs = []
        for target in targets:
            (scratch / target).mkdir()
            for number, seed in enumerate(seeds.of(target)):
                (scratch / target / str(number)).write_bytes(seed)
            runs.append(pool.submit(fuzz, target, arguments, scratch))
        passed = [run.result() for run in runs]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
