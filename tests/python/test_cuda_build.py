"""Which cards a source build makes machine code for, with stand-ins for nvcc and nvidia-smi."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NVCC = """#!/bin/sh
case $1 in
--version) echo 'Cuda compilation tools, release 12.4, V12.4.131' ;;
--list-gpu-arch) printf 'compute_%s\\n' 50 60 61 70 75 80 86 89 90 ;;
*) [ -z "$BROKEN" ] || { echo 'error: unsupported GNU version!' >&2; exit 1; } ;;
esac
"""


@pytest.fixture(scope="module")
def configure(tmp_path_factory):
    """Gives what CMake says."""
    folder = tmp_path_factory.mktemp("cuda")
    for name, text in ("nvcc", NVCC), ("nvidia-smi", "#!/bin/sh\nprintf '%s\\n' $CARDS\n"):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)

    def run(cards="", broken="", listed="", complete="OFF"):
        words = ["cmake", "-S", ROOT, "-B", folder / "build", f"-DNVCC={folder}/nvcc"]
        words += [f"-DVOXMILL_CUDA_CARDS={listed}", f"-DVOXMILL_COMPLETE={complete}"]
        words += ["-DVOXMILL_MPI=OFF", "-DVOXMILL_AVX=OFF"]
        env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
        env |= {"CARDS": cards, "BROKEN": broken}
        done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    return run


@pytest.mark.parametrize(
    ("cards", "listed", "built"),
    [("8.6 7.5 8.7", "", "86;75"), ("", "", "90"), ("8.6", "8.0,61", "61;80"), ("12.0", "", "")],
)
def test_machine_code_is_for_the_cards_present_or_listed(configure, cards, listed, built):
    status, said = configure(cards, listed=listed)
    assert status == 0
    assert f"machine code for '{built}'" in said
    assert ("has no machine code for this machine's sm_120" in said) == (cards == "12.0")


@pytest.mark.parametrize("complete", ["OFF", "ON"])
def test_an_nvcc_that_cannot_compile_is_left_out_unless_all_is_wanted(configure, complete):
    status, said = configure("8.6", broken="yes", complete=complete)
    assert bool(status) == (complete == "ON")
    assert "cannot compile (error: unsupported GNU version!), so CUDA is left out" in said
