"""Starts the command, which lies in the package beside its libraries.

This is no part of the package, since importing that loads NumPy.
"""

import os
import sys


def main() -> None:
    # The command looks for voxmill-readers, which pip has put beside this script.
    scripts = os.path.dirname(os.path.realpath(sys.argv[0]))
    os.environ["PATH"] = scripts + os.pathsep + os.environ.get("PATH", os.defpath)
    os.execv(os.path.join(os.path.dirname(__file__), "voxmill", "voxmill"), sys.argv)
