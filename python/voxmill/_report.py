"""Handing over a job's report, which replaces no file but an older report."""

import contextlib
import errno
import json
import os
import pathlib
from typing import Any

from ._types import Path, is_path

KEYS = {"seconds", "passes", "devices", "warnings"}


def _is_report(path: pathlib.Path) -> bool:
    try:
        found = json.loads(path.read_bytes())
    except ValueError:
        return False
    return isinstance(found, dict) and found.keys() >= KEYS


def check_report(report: Any, out: Any = None) -> None:
    if isinstance(report, dict):
        return
    if not is_path(report) or not os.fsdecode(report).lower().endswith(".json"):
        raise ValueError(f"report must be a dict to fill or a .json file, not {report!r}")
    path = pathlib.Path(os.fsdecode(report))
    if is_path(out) and os.path.realpath(os.fsdecode(out)) == os.path.realpath(path):
        raise ValueError(f"{path}: the report would replace the output: give it another name")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_report(path))):
        raise FileExistsError(
            f"{path}: the report would replace a file that is no report: give it another name"
        )


def _sync_folder(folder: pathlib.Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return  # It takes files, but may not be listed.
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # The file system has nothing to sync for a folder.
            raise
    finally:
        os.close(descriptor)


def _write(path: pathlib.Path, text: str, mode: int) -> None:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(older: pathlib.Path, path: pathlib.Path) -> None:
    """As far as the user may, and the file system has any. Otherwise the file stays private."""
    facts = older.stat()
    with contextlib.suppress(PermissionError):
        os.chown(path, -1, facts.st_gid)
        path.chmod(facts.st_mode & 0o777)
        os.chown(path, facts.st_uid, -1)


def deliver_report(found: dict[str, Any], report: dict[str, Any] | Path) -> None:
    if isinstance(report, dict):
        report.update(found)
        return
    # The job itself may have made the file, as the sidecar of its output.
    check_report(report)
    path = pathlib.Path(os.path.realpath(os.fsdecode(report)))
    text = json.dumps(found, indent=2) + "\n"
    replaces = path.exists()
    if replaces and not path.stat().st_size:
        _write(path, text, 0o666)  # In place, since the caller may hold a temporary file open.
        return
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".voxmill-{os.urandom(8).hex()}.partial")
    try:
        _write(partial, text, 0o600 if replaces else 0o666)
        if replaces:
            _copy_permissions(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for entry in (path, *made):
        _sync_folder(entry.parent)
