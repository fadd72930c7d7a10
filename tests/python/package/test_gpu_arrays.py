"""CuPy and PyTorch arrays. Without those libraries and a GPU, these tests skip."""

import numpy as np
import pytest

import voxmill as vm

STACK = np.random.default_rng(0).integers(0, 4000, (9, 300, 410), np.int16)
JOB = vm.Pipeline("subtract-background 1,5,5 ! project max")
BUSY_CYCLES = 200_000_000


def with_gpu(name):
    if not any(found.backend == "cuda" and found.available for found in vm.devices()):
        pytest.skip("no CUDA device")
    return pytest.importorskip(name)


@pytest.fixture(scope="module")
def cupy():
    return with_gpu("cupy")


@pytest.fixture(scope="module")
def torch():
    return with_gpu("torch")


def same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("per_thread", [False, True])
def test_cupy_on_a_stream_that_is_still_busy(cupy, per_thread):
    source = (
        'extern "C" __global__ void wait(long long n) { for (n += clock64(); clock64() < n;); }'
    )
    wait, expected = cupy.RawKernel(source, "wait"), JOB.run(STACK, devices="cpu")
    ready, data = cupy.asarray(STACK), cupy.zeros(STACK.shape, STACK.dtype)
    JOB.run(ready)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream.ptds if per_thread else cupy.cuda.Stream(non_blocking=True):
        wait((1,), (1,), (np.int64(BUSY_CYCLES),))
        data[...] = ready
        result = JOB.run(data)
        assert isinstance(result, cupy.ndarray)
        same(result.get(), expected)


def test_torch_on_a_stream_that_is_still_busy(torch):
    ready, expected = torch.from_numpy(STACK).cuda(), JOB.run(STACK, devices="cpu")
    data = torch.zeros_like(ready)
    JOB.run(ready)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        data.copy_(ready)
        result = JOB.run(data)
        assert result.device == data.device
        same(result.cpu().numpy(), expected)


@pytest.mark.parametrize(
    "view",
    [
        lambda array: array[::-1, 5::2, ::-3],
        lambda array: array.transpose(2, 0, 1),
        lambda array: np.broadcast_to(array[0, 0, :1], array.shape),
        lambda array: array > 2000,
    ],
)
def test_cupy_views(cupy, view):
    same(JOB.run(view(cupy.asarray(STACK))).get(), JOB.run(view(STACK), devices="cpu"))


def test_mixing_kinds(cupy, torch, tmp_path):
    data, out = cupy.asarray(STACK), torch.zeros(STACK.shape[::-1], device="cuda").permute(2, 1, 0)
    assert vm.subtract(data, STACK[0], out=out) is out
    same(out.cpu().numpy(), STACK.astype("f4") - STACK[0])
    same(vm.subtract(STACK, data), np.zeros(STACK.shape, "f4"))
    vm.run(data, out=tmp_path / "out.tif")
    same(vm.open(tmp_path / "out.tif")[...], STACK)
    with pytest.raises(vm.DeviceError, match="cuda:0"):
        vm.add(data, 1, devices="cpu")
    same(vm.add(data.astype("int64"), 1).get(), STACK + 1.0)
    with pytest.raises(ValueError, match="64-bit integers"):
        vm.add(data.astype("int64") + 2**53, 1)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torch_tensors_as_they_come(torch, place):
    data = torch.from_numpy(STACK % 200).to(place)
    for tensor in (data.float().requires_grad_(), data.half(), data[:, :, :].to(torch.uint16)):
        result = vm.add(tensor, 1)
        assert result.device.type == place
        same(result.cpu().numpy(), (STACK % 200).astype("f4") + 1)


@pytest.mark.parametrize("name", ["cupy", "torch"])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_measurements_and_several_results_stay_on_the_gpu(request, name, dtype):
    module, host = request.getfixturevalue(name), STACK.astype(dtype)
    data = module.asarray(host, **({"device": "cuda"} if name == "torch" else {}))
    for text in ("histogram 70000", "histogram width=3 per=z", "switch-time 2"):
        for ours, theirs in zip(vm.run(data, text), vm.run(host, text, devices="cpu"), strict=True):
            same(ours.get() if name == "cupy" else ours.cpu().numpy(), theirs)
            assert ours.device == data.device
