import pickle
import sys

import numpy as np
import pytest

import codegen as cg
from codegen.call import tensors
from tests.support.processes import output_of

torch = pytest.importorskip("torch", reason="pip install torch==2.13.0")

PERM = (2, 0, 1)


def through_a_kernel(a, out=None):
    return cg.transpose_kernel(PERM, a.dtype)(a, out)


def in_one_call(a, out=None):
    return cg.transpose(a, PERM, out=out)


every_way = pytest.mark.parametrize(
    "run",
    [
        in_one_call,
        through_a_kernel,
        lambda a, out=None: cg.relayout(a, "HWC", "CHW", out=out),
        lambda a, out=None: cg.rearrange(a, "h w c -> c h w", out=out),
        lambda a, out=None: cg.generic_transpose(a, PERM, out=out),
    ],
)


def counting(dtype=torch.float32):
    return torch.arange(20 * 30 * 3).reshape(20, 30, 3).remainder(101).to(dtype)


@every_way
@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.bfloat16, torch.int64, torch.complex64], ids=str
)
def test_a_tensor_gives_a_tensor_or_fills_one(run, dtype):
    a = counting(dtype)[::2]
    result = run(a)
    assert (result.dtype, result.is_contiguous()) == (dtype, True)
    assert torch.equal(result, a.permute(PERM))
    batch = torch.zeros((2, *result.shape), dtype=dtype)
    out = batch[1]
    assert run(a, out) is out
    assert torch.equal(batch[1], result)


def test_dtypes_that_numpy_lacks_move_as_bits_without_ml_dtypes(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        result = in_one_call(counting(dtype))
        assert result.dtype == dtype
        assert torch.equal(result.float(), counting(dtype).float().permute(PERM))
    with pytest.raises(TypeError, match="float8_e5m2"):
        in_one_call(counting(torch.float8_e4m3fn), torch.empty(3, 20, 30, dtype=torch.float8_e5m2))
    with pytest.raises(TypeError, match="pip install ml_dtypes"):
        cg.transpose(counting(torch.bfloat16), convert=cg.Cast("f4"))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2fnuz], ids=str)
def test_float8_goes_both_ways_as_in_torch(dtype):
    a = counting() / 7 - 100
    narrow = cg.transpose(a, PERM, convert=cg.Cast(dtype))
    assert narrow.dtype == dtype
    assert torch.equal(narrow.float(), a.permute(PERM).to(dtype).float())
    back = cg.transpose(narrow, (0, 1, 2), convert=cg.Dequantize(0.3, dtype=torch.bfloat16))
    assert torch.equal(back, (narrow.float() * 0.3).bfloat16())


def test_pairs_of_float4_are_packed_items():
    a = torch.tensor([[0.5, -6], [1.5, 3], [-1, 0], [4, 2]])
    pairs = cg.transpose(a, convert=cg.Quantize(1, dtype=torch.float4_e2m1fn_x2))
    assert pairs.dtype == torch.float4_e2m1fn_x2
    assert pairs.view(torch.uint8).tolist() == [[0x31, 0x6A], [0x5F, 0x40]]
    assert torch.equal(cg.transpose(pairs, convert=cg.Dequantize(1)), a)


def test_conversions_equal_torchs():
    a, mean = counting() / 7, torch.tensor([1.0, 2, 3], dtype=torch.bfloat16)
    result = cg.transpose(a, PERM, convert=cg.Normalize(mean, 3, axis=2, dtype=torch.bfloat16))
    assert torch.equal(result, ((a - mean) / torch.tensor(3.0)).permute(PERM).bfloat16())
    assert torch.equal(cg.transpose(result, convert=cg.Cast("f4")), result.permute(2, 1, 0).float())


@every_way
def test_the_conjugate_and_negative_bits_are_resolved(run):
    z = torch.complex(counting(), counting() + 1)
    for a in (z.conj(), z.conj().imag):
        assert torch.equal(run(a), a.permute(PERM))
    with pytest.raises(ValueError, match="out has its conjugate"):
        run(z, run(z).conj())


@every_way
@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda a: a.requires_grad_(), ValueError, "requires grad"),
        (lambda a: a.to("meta"), ValueError, "device 'meta'"),
        (lambda a: a.to_sparse(), TypeError, "sparse"),
    ],
)
def test_tensors_that_would_lose_something_are_refused(run, make, error, message):
    with pytest.raises(error, match=message):
        run(make(counting()))
    with pytest.raises(error, match=message):
        run(counting(), make(torch.zeros(3, 20, 30)))


def test_autograd_notices_that_out_was_written():
    weight, saved = torch.ones(1, requires_grad=True), torch.ones(3, 20, 30)
    loss = (weight * saved).sum()
    in_one_call(counting(), saved)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_bound_kernel_and_a_view_share_the_tensors_memory():
    a, out = counting(), torch.empty(3, 20, 30)
    run = cg.transpose_kernel(PERM, torch.float32, a.shape).bind(a, out)
    cg.View(a)[0, 0, 1] = -5
    run()
    assert out[1, 0, 0] == -5
    assert isinstance(in_one_call(a.numpy()), np.ndarray)


@every_way
def test_storages_stay_resizable(run):
    a, out = counting(torch.bfloat16).clone(), torch.empty(3, 20, 30, dtype=torch.bfloat16)
    run(a, out)
    assert [tensor.resize_(10_000).numel() for tensor in (a, out)] == [10_000] * 2


def test_nothing_that_holds_an_address_outlives_a_resize():
    a, out = counting(), torch.empty(3, 20, 30)
    run = cg.transpose_kernel(PERM, torch.float32, a.shape).bind(a, out)
    out.resize_(1_000_000)
    with pytest.raises(ValueError, match="out was resized"):
        run()
    view, indices = cg.View(a), torch.tensor([[0, 0, 1]])
    assert view.gather(indices).tolist() == [1]
    assert indices.resize_(100).numel() == 100
    with pytest.raises(RuntimeError, match="not resizable"):
        a.resize_(1_000_000)


@every_way
def test_a_parameter_is_taken_where_no_gradient_is_wanted(run):
    a, out = torch.nn.Parameter(counting()), torch.nn.Parameter(torch.zeros(3, 20, 30))
    with torch.no_grad():
        assert torch.equal(run(a), a.permute(PERM))
        assert torch.equal(run(a, out), a.permute(PERM))


@every_way
def test_torch_compile_traces_none_of_it(run):
    check_untraced(run)


def test_torch_compile_traces_none_of_numpys_calls():
    check_untraced(lambda a: cg.ascontiguousarray(a.permute(PERM)), "permute")
    check_untraced(lambda a: cg.asfortranarray(a.permute(PERM)), "permute")


def check_untraced(run, *own_operations):
    calls = []

    def backend(graph, _):
        nodes = (node for node in graph.graph.nodes if node.op.startswith("call_"))
        calls.extend(getattr(node.target, "__name__", node.target) for node in nodes)
        return graph.forward

    torch.compiler.reset()
    a = torch.rand(200, 300, 3)
    result = torch.compile(lambda x: run(x + 1) * 2, backend=backend)(a)
    assert torch.equal(result, (a + 1).permute(PERM) * 2)
    assert calls == ["add", *own_operations, "mul"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_list_of_tensors_is_rearranged_into_a_tensor(dtype):
    planes = list(counting(dtype))
    assert torch.equal(cg.rearrange(planes, "h w c -> c h w"), counting(dtype).permute(PERM))


def test_an_unpickled_kernel_gives_a_tensor():
    kernel = pickle.loads(pickle.dumps(cg.transpose_kernel(PERM, "complex128")))
    a = counting(torch.complex128)
    assert torch.equal(kernel(a), a.permute(PERM))


@pytest.mark.slow
@pytest.mark.parametrize("hidden", ["", "sys.modules['ml_dtypes'] = None"])
def test_a_kernel_takes_torchs_dtypes_before_ml_dtypes_is_imported(hidden):
    script = f"""
import sys, torch, codegen as cg
{hidden}
kernel = cg.transpose_kernel((1, 0), torch.float8_e4m3fn, (1, 2))
print(kernel(torch.tensor([[1, 2]]).to(torch.float8_e4m3fn)).float().tolist())
"""
    assert output_of(script) == "[[1.0], [2.0]]"


@every_way
def test_a_packed_axis_may_not_move(run):
    pairs = counting(torch.uint8).view(torch.float4_e2m1fn_x2)
    with pytest.raises(TypeError, match="float4_e2m1fn_x2 packs"):
        run(pairs)
    result = cg.transpose(pairs, (1, 0, 2))
    assert torch.equal(result.view(torch.uint8), counting(torch.uint8).permute(1, 0, 2))


def test_a_tensor_with_no_memory_is_refused():
    a = counting()
    a.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="storage was freed"):
        in_one_call(a)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_the_stand_ins_take_and_give_tensors(dtype):
    a = counting().repeat(8, 2, 1).to(dtype)
    planes, out = a.permute(PERM), torch.empty(3, 160, 60, dtype=dtype)
    cg.copyto(out, planes)
    assert out._version == 1
    assert cg.ascontiguousarray(a) is a
    for result, wanted, strides in [
        (out, planes, out.stride()),
        (cg.ascontiguousarray(planes), planes, out.stride()),
        (cg.asfortranarray(a), a, (1, 160, 9600)),
        (cg.stack([plane.clone() for plane in out], -1), a, a.stride()),
        (cg.transpose(a.clone(), PERM, in_place=True), planes, out.stride()),
        (cg.asfortranarray(a.clone(), in_place=True), a, (1, 160, 9600)),
    ]:
        assert (result.dtype, result.stride()) == (dtype, strides)
        assert torch.equal(result.float(), wanted.float())
    assert torch.equal(cg.ascontiguousarray(planes, torch.float64), planes.double())


def test_a_tensor_in_place_keeps_its_storage():
    whole = counting()
    before, result = whole.clone(), cg.transpose(whole[5:], in_place=True)
    assert result.data_ptr() == whole[5].data_ptr()
    assert torch.equal(result, before[5:].permute(2, 1, 0))
    assert torch.equal(whole[:5], before[:5])
    with pytest.raises(ValueError, match="requires grad"):
        cg.transpose(whole.requires_grad_(), in_place=True)


@pytest.mark.parametrize("order", [cg.ascontiguousarray, cg.asfortranarray])
@pytest.mark.parametrize(("value", "dtype"), [(5.0, None), ([5], np.longlong), (5, torch.int64)])
def test_a_result_that_needs_no_copy_follows_a_resized_storage(order, value, dtype):
    result = order(tensor := torch.tensor(value), dtype)
    tensor.resize_(10**7)
    assert (result.data_ptr(), result.tolist()) == (tensor.data_ptr(), [5])


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16], ids=str)
@pytest.mark.parametrize("given", [torch.float32, torch.float64], ids=str)
def test_numpys_names_cast_to_torchs_own_dtypes_as_torch_does(given, dtype):
    a = torch.tensor([900, 1 + 2**-8 + 2**-30, 1e6], dtype=given).repeat(2000, 1).T
    cg.copyto(out := torch.empty(a.shape, dtype=dtype), a, "unsafe")
    stacked = cg.stack([a, a], -1, dtype=dtype, casting="unsafe")[..., 0]
    for result in cg.ascontiguousarray(a, dtype), out, stacked:
        assert result.dtype == dtype
        assert torch.equal(result.float(), a.to(dtype).float())


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("run", [in_one_call, cg.ascontiguousarray, lambda a: cg.stack([a, a])])
def test_a_tangent_is_refused(run):
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(counting(), counting())
        with pytest.raises(ValueError, match="tangent"):
            run(dual)


def test_short_tensors_are_stacked_by_torch_with_our_meaning(monkeypatch):
    items, viewed, as_array = list(counting()), [], tensors.as_array
    monkeypatch.setattr(tensors, "as_array", lambda *a, **k: viewed.append(1) or as_array(*a, **k))
    assert torch.equal(cg.stack(items, -1), torch.stack(items, -1))
    assert torch.equal(cg.stack(items, convert=cg.Cast("f8")), counting().double())
    assert torch.equal(cg.rearrange(items, "h w c -> c h w"), counting().permute(PERM))
    assert len(viewed) == 2
    assert cg.stack([items[0], items[1].int()]).dtype == torch.float64
    freed = items[0].clone()
    freed.untyped_storage().resize_(0)
    for odd, message in [
        (items[0][1:], "same shape"),
        (items[0].clone().requires_grad_(), "grad"),
        (freed, "freed"),
    ]:
        with pytest.raises(ValueError, match=message):
            cg.stack([*items, odd])


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.float16, torch.float32])
@pytest.mark.parametrize("axes", [(2, 0, 1), [0, 1, 2], (-1, 1, 0), None, np.array([1, 0, 2])])
def test_a_short_tensor_gets_the_same_bits_in_a_tensor_of_its_own(dtype, axes):
    bits = np.random.default_rng(0).integers(256, size=(5, 6, 64), dtype="u1")
    tensor = torch.from_numpy(bits).view(dtype)[:, ::2]
    result = cg.transpose(tensor, axes)
    assert result.numpy().tobytes() == tensor.numpy().transpose(axes).tobytes()
    assert result.is_contiguous()
    assert not np.shares_memory(result.numpy(), bits)


@pytest.mark.parametrize("side", [20, 700])
@pytest.mark.parametrize("view", [lambda t: t, lambda t: t.T, lambda t: t[-1:]])
def test_a_storage_that_was_made_smaller_is_refused(side, view):
    tensor = view(torch.ones(side, side))
    tensor.untyped_storage().resize_(4 * side * side - 4)
    with pytest.raises(ValueError, match="made smaller"):
        cg.transpose(tensor, (1, 0))


@pytest.mark.parametrize("wrapped", ["a", "out"])
def test_a_tensor_on_a_second_map_of_the_file_overlaps(tmp_path, wrapped):
    np.save(path := tmp_path / "a.npy", values := np.arange(360_000, dtype="f4").reshape(600, 600))
    maps = {name: np.load(path, "r+") for name in ("a", "out")}
    maps[wrapped] = torch.from_numpy(maps[wrapped])
    cg.transpose(maps["a"], out=maps["out"])
    assert np.array_equal(np.load(path), values.T)


def test_numpys_calls_keep_a_packed_axis_last():
    packed = torch.zeros(4, 4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert cg.stack([packed, packed]).shape == (2, 4, 4)
    with pytest.raises(TypeError, match="stay last"):
        cg.stack([packed, packed], -1)
    with pytest.raises(TypeError, match="stay last"):
        cg.copyto(packed.clone(), packed.T)
