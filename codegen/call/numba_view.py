"""Teach numba to take a `Reader`, a `View` or a `FeatureView` as an argument.

numba asks an object of an unknown class for its `_numba_type_`, and a view imports this module to
answer. So neither package has to be imported before the other, and users register nothing.

A view's numba type is its layout with the extents and strides left to run time. Its value holds
those sizes, as C's `NAME_view` does, and indexing it adds up the same digits. The compiler then
sees plain arithmetic with constant blocks and inner strides, which it can vectorise.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="attr-defined"

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from numba.core import cgutils, errors, ir, ir_utils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.rewrites.registry import Rewrite, register_rewrite
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import (
    NativeValue,
    box,
    lower_builtin,
    make_attribute_wrapper,
    models,
    overload_attribute,
    register_model,
    unbox,
)
from numba.np.numpy_support import from_dtype

from codegen.describe.layout import Layout, addressing_of, order_of
from codegen.version import __version__


class ViewType(types.Type):
    """Views of equal type share a compiled function, whatever their shapes."""

    mutable = True

    def __init__(self, layout: Layout, is_writable: bool, ranks: tuple[int, ...]) -> None:
        dtype = layout.dtype
        self.item, self.is_writable, self.ranks = _item_type(dtype), is_writable, ranks
        # As with numba's own arrays, the type says which axis is contiguous.
        strides = tuple(n if n == dtype.itemsize else None for n in layout.strides or ())
        self.layout = replace(layout, shape=(None,) * layout.rank, strides=strides or None, base=0)
        self.shape = types.UniTuple(types.intp, layout.rank)
        self.strides = types.UniTuple(types.intp, len(order_of(layout)))
        # The name is the key of numba's disk cache, which must not outlive this module's code.
        kind = "View" if is_writable else "Reader"
        super().__init__(f"codegen-{__version__}.{kind}({self.layout!r}, ranks={ranks})")


def _item_type(dtype: Any) -> Any:
    """Return `None` if numba has no such type. Its C code would swallow an error raised here."""
    with suppress(errors.NumbaNotImplementedError, NotImplementedError):
        if dtype.isnative and dtype != "float16":  # numba has that type only for GPUs
            return from_dtype(dtype)
    return None


@register_model(ViewType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, view: ViewType) -> None:
        members = [
            ("owner", types.MemInfoPointer(types.voidptr)),  # numba's counted reference to `parent`
            ("parent", types.pyobject),
            ("first_item", types.voidptr),
            ("shape", view.shape),
            ("strides", view.strides),  # one for each digit, so a blocked axis has several
        ]
        super().__init__(manager, view, members)


make_attribute_wrapper(ViewType, "shape", "shape")


@overload_attribute(ViewType, "dtype")
def _dtype(view):  # type: ignore[no-untyped-def]  # numba compares the two signatures
    dtype = view.layout.dtype
    return lambda view: dtype


@unbox(ViewType)
def _from_python(view: ViewType, parent: Any, c: Any) -> Any:
    """The native view holds the Python one, and so its buffer, for as long as numba keeps it."""
    fields = c.pyapi.object_getattr_string(parent, "_numba_fields")
    native = c.unbox(types.Tuple((types.uintp, view.shape, view.strides)), fields)
    c.pyapi.decref(fields)
    address, shape, strides = cgutils.unpack_tuple(c.builder, native.value)
    first_item = c.builder.inttoptr(address, cgutils.voidptr_t)
    owner = c.pyapi.nrt_meminfo_new_from_pyobject(first_item, parent)
    struct = cgutils.make_anonymous_struct(c.builder, (owner, parent, first_item, shape, strides))
    return NativeValue(struct, native.is_error)


@box(ViewType)
def _to_python(view: ViewType, value: Any, c: Any) -> Any:
    parent = c.context.make_helper(c.builder, view, value).parent
    c.pyapi.incref(parent)
    c.context.nrt.decref(c.builder, view, value)
    return parent


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Indexing(AbstractTemplate):
    def generic(self, arguments: Any, _: Any) -> Any:
        view, index, *value = arguments
        if not isinstance(view, ViewType):
            return None
        entries = index.types if isinstance(index, types.BaseTuple) else [index]
        if len(entries) not in view.ranks or not all(isinstance(n, types.Integer) for n in entries):
            raise errors.TypingError(f"index {index} is not one integer for each axis of {view}")
        if view.item is None:
            problem = f"numba cannot read items of dtype {view.layout.dtype}"
            raise errors.TypingError(f"{problem}; view their bits as integers")
        if value and not view.is_writable:
            raise errors.TypingError("a Reader is read-only; use a View to write")
        return types.none(view, index, view.item) if value else view.item(view, index)


@lower_builtin(operator.getitem, ViewType, types.Any)
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    item, address = signature.return_type, _address(context, builder, signature, arguments)
    return impl_ret_borrowed(
        context, builder, item, context.unpack_value(builder, item, address, 1)
    )


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address(context, builder, signature, arguments)
    context.pack_value(builder, signature.args[2], arguments[2], address, align=1)
    return context.get_dummy_value()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Build the code that wraps and checks an index, and return a pointer to its item."""
    view, index_type = signature.args[:2]
    struct, intp = context.make_helper(builder, view, arguments[0]), cgutils.intp_t
    index = [(arguments[1], index_type)]
    if isinstance(index_type, types.BaseTuple):
        index = list(zip(cgutils.unpack_tuple(builder, arguments[1]), index_type.types))
    # A `FeatureView` may be indexed without N, which is then 0.
    index[:0] = [(intp(0), types.intp)] * (view.layout.rank - len(index))

    positions = []
    for axis, (entry, entry_type) in enumerate(index):
        extent = builder.extract_value(struct.shape, axis)
        at = context.cast(builder, entry, entry_type, types.intp)
        if entry_type.signed:
            at = builder.select(builder.icmp_signed("<", at, intp(0)), builder.add(at, extent), at)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, at, extent, axis)
        positions.append(at)

    offset = intp(0)
    for number, digit in enumerate(addressing_of(view.layout).digits):
        is_constant = isinstance(digit.stride, int)
        stride = (
            intp(digit.stride) if is_constant else builder.extract_value(struct.strides, number)
        )
        # This is `Digit.of`. The position has been wrapped, so unsigned division is right.
        steps = builder.udiv(positions[digit.axis], intp(digit.weight))
        steps = builder.urem(steps, intp(digit.block)) if digit.block else steps
        offset = builder.add(offset, builder.mul(steps, stride))
    address = builder.gep(struct.first_item, [offset], inbounds=True)
    return builder.bitcast(address, context.get_data_type(view.item).as_pointer())


@register_rewrite("after-inference")
class _KeepLoopsApart(Rewrite):
    """Turn off the fusion of parallel loops in any function that has a view.

    numba looks for dependences between two `prange` loops only in its own arrays. It would fuse a
    loop that reads a view with a later one that overwrites it, and so change the result.
    """

    def __init__(self, state: Any) -> None:
        if any(isinstance(variable, ViewType) for variable in state.typemap.values()):
            state.flags.auto_parallel.fusion = False


def _keep_store(store: Any, _: Any, typemap: Any, *analysis: Any) -> None:
    """Tell numba that the caller sees every store through a view, as it sees one to an argument.

    Under `parallel=True`, numba drops a store whose target it cannot trace back to an argument. One
    such target is `view` in `for view in views`.
    """
    name, visible = store.target.name, analysis[-1]
    # A later analysis, which removes nothing, passes an empty dict where the others pass a set.
    if isinstance(visible, set) and typemap and isinstance(typemap.get(name), ViewType):
        visible.add(name)


ir_utils.alias_analysis_extensions.update({ir.SetItem: _keep_store, ir.StaticSetItem: _keep_store})
