"""The shell command that runs the same job as the widget."""

from __future__ import annotations

import os
import shlex

from .._calibration import Calibration
from .._files import Files
from .._steps import Steps, text_of
from .._types import shown
from ._source import Source


def _pipeline_words(steps: Steps) -> str:
    """Unquoted where the shell and the option parser allow it, and otherwise as one word."""
    text = text_of(steps)
    is_plain = all(w == "!" or (shlex.quote(w) == w and w[0] != "-") for w in text.split())
    return text if is_plain else shlex.quote(text)


def command_of(source: Source, steps: Steps, output: str, overwrite: bool) -> tuple[str, str]:
    """The command, and a note on what it lacks, which is empty if it runs as it is."""
    program = source.program(steps)
    given, notes = program.source, []
    if isinstance(given, Files):
        names = list(map(os.fsdecode, given.names))
        if list(map(shown, names)) != names:
            names = list(map(shown, names))
            notes.append("The URL is shown without its password and query.")
    else:
        names = ["INPUT"]
        notes.append("voxmill did not open this layer: save it, and put that file for INPUT.")
    if program.bound:
        notes.append(f"Put files for {', '.join(program.bound)}.")
    calibration = given.calibration or Calibration()
    spacing, interval = calibration.for_files()
    if spacing and not calibration.unit:
        spacing = None
        notes.append("The layer's scale has no unit, so the command lacks it.")
    words = ["voxmill", "run", *names, "-o", output or "OUTPUT"]
    options = {"axes": given.axes, "join": given.join, "spacing": spacing, "interval": interval}
    for option, value in options.items():
        words += [f"--{option}", str(value)] if value else []
    words += ["--overwrite"] * overwrite
    return f"{shlex.join(words)} {_pipeline_words(program.steps)}".rstrip(), " ".join(notes)
