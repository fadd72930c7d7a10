"""Dask arrays, in this process and on a cluster of two worker processes."""

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client

import voxmill as vm

STACK = np.random.default_rng(0).integers(0, 4000, (11, 40, 37), np.uint16)
THIN = (1, 13, (3, 20, 1, 13))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=2, **options) as client:
        yield client


def same_bits(result, expected):
    result = np.asarray(result)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("border", ["reflect", "mirror", "nearest", "wrap", "constant"])
def test_filters_give_the_same_bits_on_a_cluster(cluster, border):
    pipeline = (
        vm.Pipeline().gaussian((1, 2, 2), border=border).subtract_background(1, border=border)
    )
    lazy = pipeline.run(da.from_array(STACK, (2, 20, (3, 21, 13))))
    same_bits(cluster.compute(lazy).result(), pipeline.run(STACK))


def contexts_here():
    return [id(context) for _, context in vm._contexts._idle]


def test_each_worker_keeps_one_context(cluster):
    def job(sigma):
        lazy = vm.run(da.from_array(STACK, THIN), f"gaussian {sigma} ! project max")
        same_bits(cluster.compute(lazy).result(), vm.run(STACK, f"gaussian {sigma} ! project max"))
        return cluster.run(contexts_here)

    first = job(1)
    assert [len(contexts) for contexts in first.values()] == [1, 1]
    assert job(2) == first


@pytest.mark.parametrize(
    "text",
    [
        "gaussian 9,0,30 border=wrap",
        "crop z=::-3 x=5:30:2 ! gaussian 1,1,1 border=wrap",
        "gaussian 1 border=wrap ! bin 2,3,4 ! gaussian 1,1,1 border=wrap ! crop y=3",
        "subtract-background 1,2,2 ! project max ! gaussian 1 ! project min axis=x",
        "project median ! add 1",
        "project argmax axis=y",
        "project sum ! project mean axis=y ! project max axis=x",
        "project min ! project min axis=y ! project min axis=x ! add 1",
    ],
)
def test_pipelines_give_the_same_bits(text):
    same_bits(vm.run(da.from_array(STACK, THIN), text), vm.run(STACK, text))


@pytest.mark.parametrize("op", ["max", "min", "sum", "mean", "std", "argmax"])
def test_reductions_are_merged_from_parts(op):
    data = STACK.astype(np.float32) / 7
    data[3, 5, 5] = np.nan
    lazy = vm.run(da.from_array(data, THIN), f"multiply 3 ! project {op} axis=t", axes="tyx")
    expected = vm.run(data, f"multiply 3 ! project {op}")
    np.testing.assert_allclose(lazy.compute(), expected, rtol=2e-7, strict=True)
    widest = max(map(len, lazy.dask.get_all_dependencies().values()))
    assert widest < len(STACK)


def test_it_is_lazy_and_reads_only_the_halo():
    read = []

    def load(block, block_id=None):
        read.append(block_id[0])
        return block

    source = da.from_array(STACK, (1, -1, -1)).map_blocks(load, meta=STACK[:0])
    lazy = vm.gaussian(source, (0.5, 1, 1), border="wrap")
    assert (read, lazy.chunks, lazy.dtype) == ([], source.chunks, np.float32)
    lazy[0].compute(scheduler="synchronous")
    assert sorted(read) == [0, 1, 2, 9, 10]


def test_operands_of_every_kind():
    def pipeline(other):
        return vm.Pipeline().subtract(other).gaussian((1, 1, 1)).divide(STACK[0] + 1)

    other = STACK[::-1]
    for operand in (other, da.from_array(other, 7)):
        same_bits(pipeline(operand).run(da.from_array(STACK, THIN)), pipeline(other).run(STACK))


def test_different_jobs_do_not_share_tasks():
    source = da.from_array(STACK, 20)
    one, two = dask.compute(vm.add(source, STACK[0]), vm.add(source, STACK[1]))
    np.testing.assert_array_equal((one - two)[0], STACK[0].astype(float) - STACK[1])


def test_an_open_image_as_a_dask_array_and_back_to_a_file(cluster, tmp_path):
    vm.run(da.from_array(STACK, 6), "", out=tmp_path / "in.tif")
    lazy = vm.gaussian(da.from_array(vm.open(tmp_path / "in.tif"), 20), 2)
    same_bits(cluster.compute(lazy).result(), vm.gaussian(STACK, 2))


def test_errors_come_before_computing():
    source = da.from_array(STACK, 20)
    with pytest.raises(ValueError, match="has no t or z axis"):
        vm.run(source, "project max ! project max")
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        vm.add(source[source > 5], 1)
    with pytest.raises(TypeError, match="devcies"):
        vm.add(source, 1, devcies="cpu")


def test_the_axes_of_open_images_are_kept(tmp_path):
    data = STACK[:9].reshape(3, 3, 40, 37)
    vm.run(data, out=tmp_path / "in.tif", axes="zcyx")
    vm.run(data[0], out=tmp_path / "other.tif")
    image, other = vm.open(tmp_path / "in.tif"), vm.open(tmp_path / "other.tif")
    pipeline = vm.Pipeline().subtract(other).project("max")
    same_bits(pipeline.run(da.from_array(image, 20)), pipeline.run(image))
    with pytest.raises(ValueError, match="zcyx"):
        pipeline.run(da.from_array(image) + 1)


def test_a_mask_is_never_ignored():
    with pytest.raises(TypeError, match="mask"):
        vm.add(da.from_array(np.ma.masked_less(STACK, 5), asarray=False), 1).compute()
