"""Runs voxmill-readers from this very package, even if that is not installed."""

import os
import sys

if __name__ == "__main__":
    home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if home not in sys.path:
        sys.path.insert(0, home)
    from voxmill.readers._server import main

    main()
