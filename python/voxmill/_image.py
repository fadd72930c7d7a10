"""Lazy images: files or arrays, and the steps and arithmetic that are applied to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._calibration import Calibration, calibration_of, spacing_of
from ._compute import LazyResults, LazyTable, Result, arrays_of, describe
from ._contexts import DEFAULT_SETTINGS, settings_of
from ._display import image_html, image_text
from ._ends import Named, names_of, sink_of, with_reading
from ._files import Files
from ._formulas import OPERATORS, Operand, formula_of, node_of
from ._graph import Applied, Input, Lazy, Node, Part, program_of
from ._indexing import box_of
from ._job import Job, axes_for_bare
from ._methods import ImageMethods
from ._results import IMAGES, Form
from ._scan import Scan, scan_of
from ._steps import PARAMETERS, crop_step, make_step
from ._types import DTYPES, TYPE_NUMBERS, Number, Path, Sliceable, Spacing, library_of, warn

# NumPy's functions that look only at the shape and the type, and those that write to an argument.
_DESCRIBING = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)
_MODIFYING = (np.copyto, np.put, np.place, np.putmask, np.put_along_axis, np.fill_diagonal)


def _operator(symbol: str, is_reflected: bool = False) -> Callable[[Image, Any], Image]:
    def method(self: Image, other: Any) -> Image:
        return _calculate(symbol, (other, self) if is_reflected else (self, other))

    return method


class Image(Result, ImageMethods):
    """A lazy image. `voxmill.open` and `voxmill.image` make one.

    Every step is a method, which returns a new lazy image and computes nothing. So do arithmetic
    and comparisons. Indexing computes just that part; `compute`, `numpy.asarray` and NumPy's other
    functions compute it all.

    Attributes
    ----------
    shape, dtype, ndim, size, nbytes
        As for a NumPy array. If the shape depends on the data, as that of a half acquisition's
        slices does, asking for it runs the search that decides it.
    axes : str
        A letter for each axis, such as "zyx".
    spacing : dict
        By axis letter, where it is known: in `unit`, and in seconds for t.
    unit : str or None
    channels : list of str, or None
    colors, display_ranges : list, or None
        For each channel, such as "#00FF00" and [100.0, 4000.0], or None.
    time_stamps : list of float, or None
        In seconds.
    stage_positions : list of dict, or None
        For each position, the first voxel's "x", "y" and "z", and their "unit".
    scan : Scan or None
        The flats, darks, angles, energy and distance of a tomography scan.
    format : str or None
        Of the files, for an image straight from `voxmill.open`.
    """

    # Between those of NumPy's scalars and arrays. `scalar * image` is then lazy, and
    # `array += image` is left to NumPy, which updates the array rather than replace it.
    __array_priority__ = -1.0
    format: str | None = None

    def __init__(
        self,
        names: tuple[bytes, ...],
        axes: str | None,
        join: str | None,
        calibration: tuple[Any, ...] | None = None,
    ) -> None:
        files = Files(names, axes, join, Calibration(*calibration) if calibration else None)
        self._set(Input(files), files.info)
        self.format = files.format

    @classmethod
    def _of(cls, node: Node, info: _core.Info, is_provisional: bool = False) -> Self:
        made = cls.__new__(cls)
        made._set(node, info, is_provisional)
        return made

    def _set(self, node: Node, info: _core.Info, is_provisional: bool = False) -> None:
        self._node, self._form = node, Form(IMAGES, [(None, info[0])], 0, info, is_provisional)
        node.info, node.is_provisional = info, is_provisional
        self.dtype, self.axes, self.ndim = DTYPES[info[0]], info[2], len(info[1])
        self.spacing, self.unit = spacing_of(info), info[4] or None

    def _info(self) -> _core.Info:
        if self._form.is_provisional:
            self._form = Job.of(program_of(self._node)).form(DEFAULT_SETTINGS)
        return self._form.info

    @property
    def shape(self) -> tuple[int, ...]:
        return self._info()[1]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @cached_property
    def _metadata(self) -> dict[str, list[Any]]:
        return Job.of(program_of(self._node)).metadata()

    @property
    def channels(self) -> list[str] | None:
        return self._metadata.get("channels")

    @property
    def colors(self) -> list[str | None] | None:
        return self._metadata.get("colors")

    @property
    def display_ranges(self) -> list[list[float] | None] | None:
        return self._metadata.get("display_ranges")

    @property
    def time_stamps(self) -> list[float] | None:
        return self._metadata.get("time_stamps")

    @property
    def stage_positions(self) -> list[dict[str, Any] | None] | None:
        return self._metadata.get("stage_positions")

    @cached_property
    def scan(self) -> Scan | None:
        job = Job.of(program_of(self._node))
        return scan_of(job.source, job.pipeline)

    @property
    def shifts(self) -> LazyTable:
        """Of the result of `register`: the correction that each frame was given."""
        return self._extra("shifts", "register")

    @property
    def factors(self) -> LazyTable:
        """Of the result of `bleach`: each time point's mean, and its factor."""
        return self._extra("factors", "bleach")

    def _extra(self, name: str, step: str) -> LazyTable:
        if not (isinstance(self._node, Applied) and self._node.step.name == step):
            raise AttributeError(f"only the result of {step} has {name}")
        part = Part(self._node, name)
        return LazyTable(part, describe(part))

    def _files(self) -> Files | None:
        given = self._node.given if isinstance(self._node, Input) else None
        return given if isinstance(given, Files) else None

    def _then(self, name: str, *values: Any) -> Any:
        step = make_step(name, values)
        pairs = zip(PARAMETERS[name], step.values, strict=True)
        step = step._replace(values=tuple(self._argument(*pair) for pair in pairs))
        node = Applied(self._node, step)
        form = describe(node)
        if form.kind != IMAGES:
            return LazyTable(node, form)
        if len(form.images) == 1:
            return Image._of(node, form.info, form.is_provisional)
        parts = [
            Image._of(Part(node, part), (t, *form.info[1:]), form.is_provisional)
            for part, t in form.images
        ]
        return LazyResults.of(node, form, parts)

    def _argument(self, parameter: dict[str, Any], value: Any) -> Any:
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, Lazy):
            return value._node
        axes = axes_for_bare(value, self._info()) if parameter["broadcasts"] else None
        return Input(Named(value, axes))

    def __getitem__(self, key: Any) -> Any:
        box, after = box_of(key, self.shape, self.axes)
        voxels = np.empty([len(indices) for indices in box], self.dtype)
        if voxels.size:
            program = program_of(self._node)
            slices = [slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in box]
            if box != list(map(range, self.shape)):
                program = program._replace(steps=(*program.steps, crop_step(self.axes, slices)))
            # A slice goes by place, so it does not matter whether the last axis is of colours.
            _, shape, axes, _, _ = self._node.root().info
            job = Job.of(program, axes if shape[-1:] in ((3,), (4,)) else None)
            sink = sink_of(voxels, (TYPE_NUMBERS[self.dtype], voxels.shape, self.axes, [], ""))
            settings = settings_of("cpu") if self._files() else DEFAULT_SETTINGS
            _, warnings = job.run(sink.handle, [sink], settings, None)
            warn(() if self._files() else warnings)
        return voxels[after]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an image without axes has no length")
        return self.shape[0]

    def __float__(self) -> float:
        if self.shape:
            raise TypeError("only an image without axes is a number")
        return float(self[()])

    def __bool__(self) -> bool:
        raise TypeError(
            "an image is neither true nor false: combine masks with &, | and ~, or use "
            "numpy.any or numpy.all"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a lazy image cannot be viewed without computing it")
        return np.asarray(self[...], dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """Hands NumPy arrays, lest it take a step such as `clip` for an array's method."""
        written = (options.get("out"), *(arguments[:1] if function in _MODIFYING else ()))
        if any(isinstance(value, Image) for value in written):
            raise TypeError("a lazy image cannot be written to")
        images: dict[int, Image] = {}
        given = [arguments, list(options.values())]
        _replaced(given, lambda image: images.setdefault(id(image), image))
        if not images:
            return NotImplemented
        if function in _DESCRIBING:
            arrays = [np.broadcast_to(np.zeros((), i.dtype), i.shape) for i in images.values()]
        else:
            arrays = arrays_of(list(images.values()))
        by_id = dict(zip(images, arrays, strict=True))
        arguments, values = _replaced(given, lambda image: by_id[id(image)])
        return function(*arguments, **dict(zip(options, values, strict=True)))

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__ = _operator("==")  # type: ignore[assignment]
    __ne__ = _operator("!=")  # type: ignore[assignment]
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __hash__ = object.__hash__

    def __xor__(self, other: Any) -> Image:
        return _calculate("!=", (self, other), takes_masks=True)

    __rxor__ = __xor__

    def __invert__(self) -> Image:
        return _calculate("not", (self,))

    def __neg__(self) -> Image:
        return _calculate("negative", (self,))

    def __pos__(self) -> Image:
        return self

    def __abs__(self) -> Image:
        return _calculate("abs", (self,))

    def __reduce__(self) -> tuple[Any, ...]:
        if files := self._files():
            return Image, files.arguments(), {"fingerprint": files.fingerprint}
        return super().__reduce__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        files = self._files()
        assert files is not None
        files.check_unchanged(state["fingerprint"])

    def __dask_tokenize__(self) -> str:
        from dask.base import tokenize

        program = program_of(self._node)
        inputs = [
            (given.arguments(), given.fingerprint) if isinstance(given, Files) else tuple(given)
            for given in (program.source, *program.bound.values())
        ]
        return str(tokenize("voxmill.Image", list(map(tuple, program.steps)), inputs))

    __repr__ = image_text
    _repr_html_ = image_html


Image.__module__ = "voxmill"


def _replaced(value: Any, replace: Callable[[Image], Any]) -> Any:
    """The value, with each image in it or in its nested lists and tuples replaced."""
    if isinstance(value, Image):
        return replace(value)
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(_replaced(v, replace) for v in value)
    return value


def _operand(value: Any, beside: Image | None) -> Image | float | None:
    """None for what cannot take part in arithmetic."""
    if isinstance(value, Image):
        return value
    if isinstance(value, (list, tuple)):
        value = np.asarray(value)
    if isinstance(value, (int, float)):
        return float(value)
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        return None
    if not value.shape:
        return float(value) if isinstance(value.item(), (int, float)) else None
    if beside is None or len(value.shape) > beside.ndim:
        return image(value)
    axes = axes_for_bare(value, beside._info(), may_extend=True)
    if axes is None:
        raise ValueError(
            f"an array of shape {tuple(value.shape)} does not line up with the last axes of an "
            f"image of shape {beside.shape}: name its axes with voxmill.image"
        )
    return image(value, axes=axes)


def _rank(node: Node) -> tuple[int, int, bool]:
    """A formula is applied to its highest image, which gives the result its metadata."""
    is_bare = isinstance(node, Input) and isinstance(node.given, Named)
    return len(node.info[1]), math.prod(node.info[1]), not is_bare or any(node.info[3])


def _covers(info: _core.Info, other: _core.Info) -> bool:
    lengths = dict(zip(info[2], info[1], strict=True))
    return all(
        a in lengths and n in (1, lengths[a]) for a, n in zip(other[2], other[1], strict=True)
    )


def _calculate(symbol: str, values: Sequence[Any], takes_masks: bool = False) -> Any:
    operator = OPERATORS[symbol]
    beside = max((v for v in values if isinstance(v, Image)), key=lambda v: v.ndim, default=None)
    operands: list[Operand | float] = []
    for value in values:
        operand = _operand(value, beside)
        if operand is None:
            return NotImplemented
        is_mask = operand._node.is_mask if isinstance(operand, Image) else operand in (0, 1)
        if (takes_masks or operator.is_logical) and not is_mask:
            raise TypeError("&, |, ^ and ~ are for masks: compare first, as in (image != 0)")
        operands.append(
            Operand(operand._node, operand.dtype) if isinstance(operand, Image) else operand
        )
    formula = formula_of(operator, operands)
    if not (images := formula.images()):
        return NotImplemented
    main = max(images, key=_rank)
    node = node_of(formula, main, operator.gives_mask)
    # Asking the planner takes time in proportion to the graph, so a long chain avoids it.
    if any(other.is_provisional or not _covers(main.info, other.info) for other in images):
        form = describe(node)
        return Image._of(node, form.info, form.is_provisional)
    dtype = "u1" if operator.gives_mask else "f8" if formula.is_wide else "f4"
    return Image._of(node, (TYPE_NUMBERS[np.dtype(dtype)], *main.info[1:]))


def where(condition: Sliceable, x: Sliceable | Number, y: Sliceable | Number, /) -> Image:
    """A lazy image that is `x` where the condition is not 0, and `y` elsewhere.

    Each may be a lazy image, an array or a number. The result is float32, or float64 if one of
    them is float64 or a 32-bit integer.
    """
    made = _calculate("where", (condition, x, y))
    if not isinstance(made, Image):
        raise TypeError("where takes images, arrays and numbers, and at least one is no number")
    return made


def open(
    path: Path | Sequence[Path],
    *,
    axes: str | None = None,
    join: str | None = None,
    raw: str | None = None,
    pages: str | None = None,
    missing: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    interval: float | None = None,
) -> Image:
    """Opens a file, a folder, a glob pattern, "@list.txt" or several files, and reads no voxel.

    `axes` renames the axes. `join` is the axis along which several files are joined. `raw`
    describes files without a header, as in "uint16:100,2048,2048". `pages` gives the axes that a
    TIFF's pages stand for, slowest first, as in "t=6,c=2". `missing="fill"` reads frames that an
    HDF5 dataset lacks as its fill value. "file.h5::/path" names a dataset. `spacing`, `unit` and
    `interval` set or correct the calibration, and are as for `voxmill.image`.
    """
    names = names_of(with_reading(path, raw=raw, pages=pages, missing=missing))
    if names is None:
        raise TypeError(f"open takes a path or a list of paths, not {type(path).__name__}")
    opened = Image(names, axes, join, calibration_of(spacing, unit, interval))
    files = opened._files()
    warn(files.warnings if files else ())
    return opened


def image(
    array: Sliceable,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    interval: float | None = None,
    channels: Sequence[str] | None = None,
    like: Image | None = None,
) -> Image:
    """A lazy image of an array, which is not copied: it is read when something is computed.

    Parameters
    ----------
    array
        A NumPy, CuPy, PyTorch or Dask array, or anything sliceable with a shape and a dtype.
    axes : str
        Such as "czyx". Default: x, yx, zyx, tzyx or tczyx.
    spacing : tuple, dict or str
        The voxel size: (z, y, x) or (y, x), a dict by axis letter, or text such as "2,0.5,0.5um".
    unit : str
        Of the voxel size, such as "um".
    interval : float
        The seconds between time points.
    channels : list of str
        A name for each index along c.
    like : Image
        Gives the axes, spacing, unit, interval and channels that are left out.
    """
    if isinstance(array, Lazy) or names_of(array) is not None:
        raise TypeError("image takes an array: give files, and their axes, to voxmill.open")
    if isinstance(array, (list, tuple)):
        array = np.asarray(array)
    given = calibration_of(spacing, unit, interval, channels)
    if like is not None:
        axes, given = _completed(np.shape(array), axes, given or Calibration(), like)
    elif axes is None and library_of(array) == "dask":
        from ._dask import described

        axes, given, _ = described(array, None, given)
    node = Input(Named(array, axes, given))
    return Image._of(node, describe(node).info)


def _completed(
    shape: tuple[int, ...], axes: str | None, given: Calibration, like: Image
) -> tuple[str, Calibration]:
    if not isinstance(like, Image):
        raise TypeError(f"like must be a voxmill.Image, not {type(like).__name__}")
    if axes is None and len(shape) != like.ndim:
        raise ValueError(
            f"the array has {len(shape)} axes, but like has {like.axes}: say which with axes="
        )
    axes = axes or like.axes
    shared = {axis: step for axis, step in like.spacing.items() if axis in axes}
    channels = like.channels or []
    has_them = dict(zip(axes, shape, strict=False)).get("c") == len(channels)
    theirs = calibration_of(shared, like.unit, channels=channels if has_them else None)
    return axes, given.over(theirs)
