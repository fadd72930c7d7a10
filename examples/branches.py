"""Finds what changes in a movie, with three results from one job: python branches.py movie.tif"""

import sys

import voxmill as vm


def main(path: str) -> None:
    movie = vm.open(path)
    # These lines only describe the work, so the movie may be larger than memory.
    still = movie.project("median")
    change = abs(movie - still).gaussian(1)
    print(change)

    figures, strongest, _ = vm.compute(
        change.stats(per="z"), change.project("max"), still.to("still.tif"), memory="512M"
    )
    print("the frame that differs most:", figures["mean"].argmax())
    print(f"the largest change: {strongest.max():g}")


if __name__ == "__main__":
    main(sys.argv[1])
