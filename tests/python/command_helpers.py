"""Stacks to run the command on, and ways to watch it run."""

import contextlib
import fcntl
import os
import pty
import resource
import struct
import subprocess
import termios
import time

import numpy as np
import tifffile

# Minutes of work for one thread on `sparse_stack`, so that a test can always interrupt it.
SLOW_JOB = ("--threads", 1, "gaussian 4,40,40 ! gaussian 4,40,40 ! project max")
MIB = 2**20

# A child's peak includes what it inherited before exec, so a small process must start it.
PEAK_MEMORY = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


# Jobs of geometry and restoration that need a stack and nothing else.
GEOMETRY_JOBS = (
    "deconvolve sigma=1,2,2 iterations=3 accelerate=true ! deskew 30 step=2 ! reslice yzx ! flip x",
    "as a ! crop z=:5 y=:9 x=:7 ! as p ! from a ! deconvolve p iterations=2 ! rotate 9 over=zx",
    "gaussian 3,1,1 ! register previous ! denoise-tv 50 iterations=9 ! resize 0.7 ! shift 0.5,2",
)


def save(path, voxels, axes=None):
    """Writes an ImageJ file, by default a z-stack or one frame, and returns its voxels."""
    tifffile.imwrite(path, voxels, imagej=True, metadata={"axes": axes or "ZYX"[-voxels.ndim :]})
    return voxels


def random_stack(path, shape=(5, 24, 31), seed=0):
    """Writes a uint16 ImageJ z-stack, or one frame, and returns its voxels."""
    voxels = np.random.default_rng(seed).integers(0, 4096, shape, np.uint16)
    path.parent.mkdir(parents=True, exist_ok=True)
    return save(path, voxels)


def sparse_stack(path, frames=None):
    """Writes a 2 GiB stack of 1024³ voxels that takes little disk: zeros but for `frames`."""
    voxels = tifffile.memmap(
        path, shape=(1024, 1024, 1024), dtype=np.uint16, imagej=True, metadata={"axes": "ZYX"}
    )
    for z, frame in (frames or {}).items():
        voxels[z] = frame
    voxels.flush()


def gapped_series(folder):
    """Writes frames 1, 2 and 4, which draws a warning, and returns them."""
    return np.stack([random_stack(folder / f"f{z}.tif", (8, 9), z) for z in (1, 2, 4)])


def names_in(folder):
    """Hidden files too; none for a folder that does not exist."""
    return sorted(path.name for path in folder.iterdir()) if folder.exists() else []


def file_size_limit(size):
    """A preexec_fn under which writing past `size` bytes fails, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def interrupt(words, folder, signal, files=1):
    """Signals the command once it is writing in `folder`; returns its exit status and stderr."""
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 120
            while len(names_in(folder)) < files and process.poll() is None:
                assert time.monotonic() < deadline, "the command never began its output"
                time.sleep(0.005)
            process.send_signal(signal)
            stderr = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    return process.returncode, stderr


def on_terminal(words, columns=80):
    """Runs the command with a terminal for stderr; returns its exit status and what it wrote."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    written = b""
    with subprocess.Popen(words, stderr=theirs) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        # Linux reports the closing of the other end as an error.
        with contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                written += chunk
    return process.returncode, written.decode()


def left_on_screen(written):
    """The lines that remain once carriage returns have had their effect."""
    lines = []
    for line in written.split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return [line for line in lines if line]


def files_of(path):
    """The bytes of a file, or of each file below a folder."""
    if path.is_file():
        return path.read_bytes()
    assert path.is_dir(), f"{path} is missing"
    files = (file for file in path.rglob("*") if file.is_file())
    return {
        str(file.relative_to(path)): file.read_bytes()
        for file in files
        if not file.name.endswith(".voxmill-receipt")
    }


def await_condition(condition, process):
    """Returns once the condition holds, which it must before the process ends."""
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None, "the command ended too soon"
        assert time.monotonic() < deadline, "the command never got that far"
        time.sleep(0.002)


def finished_files(partial):
    """How many files the journals of an unfinished output list."""
    try:
        return sum(path.stat().st_size // 16 for path in partial.glob(".voxmill-done-*"))
    except FileNotFoundError:
        return 0


def with_broken_opencl(folder):
    """An environment in which PoCL opens its device, but then fails to build any kernel."""
    folder = str(folder)
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-Dfor=broken", "POCL_CACHE_DIR": folder}
    return os.environ | broken | {"XDG_CACHE_HOME": folder}
