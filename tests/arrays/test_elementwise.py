"""Answers and dtypes against NumPy's. The arrays are small, so five kernels on each device serve all of these."""

import itertools
import operator

import numpy as np
import pytest
from arrays.comparing import DTYPES, FLOATS, INTEGERS, assert_same, edges, numbers, pairs, with_numpy_2

import vkcompute as vkc

pytestmark = [with_numpy_2, pytest.mark.filterwarnings("ignore::RuntimeWarning:arrays")]

OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge".split()  # noqa: SIM905
BINARY = [*OPERATORS, "equal", "not_equal", "minimum", "maximum", "arctan2"]
UNARY = "neg pos abs invert sign floor ceil trunc rint isnan isinf isfinite sqrt".split()  # noqa: SIM905
# Units in the last place, from the correctly rounded answer. All else is exact, but that a denormal is rounded twice.
PLACES = {"exp": 1, "log": 1, "log2": 2, "tanh": 3, "sin": 3, "cos": 3, "tan": 4, "arctan2": 3, "pow": 16}


def functions(name):
    """Ours and NumPy's."""
    return (getattr(operator, name),) * 2 if hasattr(operator, name) else (getattr(vkc.arrays, name), getattr(np, name))


def compare(device, name, *operands):
    ours, numpys = functions(name)
    given = [device.array(each) if isinstance(each, np.ndarray) else each for each in operands]
    what = f"{name} of {[getattr(each, 'dtype', each) for each in operands]}"
    with np.errstate(all="ignore"):
        try:
            expected = numpys(*operands)
        except (TypeError, OverflowError, ValueError) as error:
            with pytest.raises(vkc.ArgumentTypeError if isinstance(error, TypeError) else vkc.ArgumentError):
                ours(*given)
            return
        dtype, places = expected.dtype, 0
        if dtype.kind == "f" and name in PLACES:  # NumPy's own are off by a few, so it works in a wider float
            expected = numpys(*(np.asarray(each, dtype).astype(np.longdouble) for each in operands)).astype(dtype)
            places = PLACES[name]
        elif dtype.kind == "f" and name in ("mul", "truediv"):
            places = abs(expected) <= np.finfo(dtype).smallest_normal
    result = ours(*given)
    if name in ("minimum", "maximum") and dtype.kind == "f":  # NumPy gives either of 0 and -0
        result, expected = (
            vkc.arrays.where(vkc.arrays.equal(result, 0), 0, result),
            np.where(expected == 0, 0, expected),
        )
    assert_same(result, expected, places, what)


def without_negative_powers(name, x, y):
    """NumPy refuses those of integers, which a device cannot."""
    return (
        (x, np.maximum(y, 0)) if name == "pow" and y.dtype.kind == "i" and np.result_type(x, y).kind != "f" else (x, y)
    )


@pytest.mark.parametrize("name", BINARY)
def test_two_arrays_of_one_dtype(device, name):
    rng = np.random.default_rng(1)
    for dtype in DTYPES:
        compare(device, name, *without_negative_powers(name, *pairs(rng, dtype, dtype, 500)))


@pytest.mark.parametrize("name", BINARY)
def test_two_arrays_of_any_dtypes(one_device, name):
    rng = np.random.default_rng(2)
    for first, second in itertools.permutations(DTYPES, 2):
        compare(one_device, name, *without_negative_powers(name, numbers(rng, first, 9), numbers(rng, second, 9)))


@pytest.mark.parametrize("name", [*UNARY, "exp", "log", "log2", "tanh", "sin", "cos", "tan"])
def test_one_array(device, name):
    rng = np.random.default_rng(3)
    for dtype in DTYPES:
        compare(device, name, np.concatenate([edges(dtype), numbers(rng, dtype, 2000 if dtype.kind == "f" else 50)]))


@pytest.mark.parametrize("name", ["add", "truediv", "floordiv", "lshift", "lt", "equal", "maximum", "arctan2"])
def test_python_numbers_take_the_dtype_of_the_array(one_device, name):
    for dtype, number in itertools.product(DTYPES, [3, -1, 300, 2**63, -(2**70), 0.1, 1e300]):
        if dtype.kind != "b" or abs(number) < 2**63:  # where NumPy's comparisons overflow, and ours are right
            compare(one_device, name, edges(dtype), number)
            compare(one_device, name, number, edges(dtype))


def test_int64_and_uint64_compare_exactly(device):
    for name in ("lt", "ge", "equal"):
        compare(device, name, *pairs(np.random.default_rng(4), np.dtype("i8"), np.dtype("u8"), 10))


def test_an_int_beyond_the_dtype_compares_with_a_numpy_scalar_too(one_device):
    assert vkc.arrays.not_equal(np.uint8(3), 300, device=one_device)
    with pytest.raises(vkc.ArgumentError, match="int64 cannot hold"):
        vkc.arrays.equal(2**70, 3, device=one_device)


def test_quotients_and_roots_that_are_nearly_half_way_between_two_floats(device):
    for dtype in FLOATS[1:]:
        steps = np.arange(1, 40, dtype=dtype) * np.finfo(dtype).eps
        near_powers = np.concatenate([1 + steps - steps[0], 2 - steps, 4 - 2 * steps])
        compare(device, "truediv", near_powers[:, None], near_powers)
        compare(device, "sqrt", near_powers)


def test_powers_that_have_an_exact_answer(device):
    for dtype in FLOATS[1:]:
        bases, exponents = np.arange(-9, 10, dtype=dtype)[:, None], np.arange(8, dtype=dtype)
        assert_same(device.array(bases) ** device.array(exponents), (bases.astype(int) ** range(8)).astype(dtype))
        with np.errstate(all="ignore"):
            for exponent in (2, 0.5):
                assert_same(device.array(edges(dtype)) ** exponent, edges(dtype) ** exponent)


def test_negative_powers_of_integers(one_device):
    bases = one_device.array(np.array([1, -1, -1, 2, 0]))
    assert (bases ** one_device.array(np.array([-5, -5, -4, -1, -1]))).numpy().tolist() == [1, -1, 1, 0, 0]
    with pytest.raises(vkc.ArgumentError, match="negative power -1"):
        bases**-1


def test_angles_that_are_nearly_whole_quarter_turns(device):
    counts = np.concatenate([np.arange(1, 300), np.random.default_rng(5).integers(1, 2**24, 300)])
    for dtype, hardest in ((np.float32, 16367173 * 2.0**72), (np.float64, 6381956970095103 * 2.0**797)):
        for name in ("sin", "cos"):
            compare(device, name, np.append(counts * (np.pi / 2), hardest).astype(dtype))


def test_astype_between_any_two_dtypes(device):
    rng = np.random.default_rng(6)
    for source, target in itertools.product(DTYPES, DTYPES):
        host = np.concatenate([edges(source), numbers(rng, source, 300)])
        with np.errstate(all="ignore"):
            if source.kind == "f" and target in INTEGERS:  # where it does not fit, NumPy's answer is the processor's
                whole = np.trunc(host.astype(float))
                host = host[(whole >= np.iinfo(target).min) & (whole < np.iinfo(target).max + 1.0)]
            assert_same(device.array(host).astype(target), host.astype(target), what=f"{source} to {target}")


def test_every_half_and_every_tie_between_two(one_device):
    for halves in np.split(np.arange(1 << 15, dtype=np.uint16).view(np.float16), 2):
        with np.errstate(all="ignore"):
            assert_same(one_device.array(halves).astype("f4"), halves.astype("f4"))
            for dtype in ("f4", "f8"):
                ties = (halves[1:].astype(dtype) + halves[:-1]) / 2
                assert_same(one_device.array(ties).astype("f2"), ties.astype("f2"))


def test_a_float_that_an_integer_cannot_hold_wraps(device):
    floats = device.array(np.array([-1, 300.7, 2.0**32 + 512, np.inf, np.nan], np.float32))
    assert floats.astype("u1").numpy().tolist() == [255, 44, 0, 0, 0]
    assert floats.astype("i4").numpy().tolist() == [-1, 300, 512, 0, 0]


def test_where_and_clip(device):
    rng = np.random.default_rng(7)
    for _ in range(60):
        hosts = [numbers(rng, DTYPES[rng.integers(12)], shape) for shape in ((5, 7), (7,), (5, 1))]
        x, y, z = map(device.array, hosts)
        with np.errstate(all="ignore"):
            assert_same(vkc.arrays.where(x, y, z), np.where(*hosts))
            assert_same(vkc.arrays.where(x, 1, z), np.where(hosts[0], 1, hosts[2]))
            assert_same(vkc.arrays.where(x, 1, 0.5), np.where(hosts[0], 1, 0.5))
            for ours, numpys in (((y, z), hosts[1:]), *[(each, each) for each in ((-1, 300), (None, 2), (0.5, None))]):
                got, expected = vkc.arrays.clip(x, *ours).numpy(), np.clip(hosts[0], *numpys)
                np.testing.assert_array_equal(got, expected, strict=True)


def test_broadcasting_of_views_that_start_anywhere(device):
    rng = np.random.default_rng(8)
    for _ in range(80):
        sizes = rng.choice([0, 1, 2, 3, 5], rng.integers(8), p=[0.02, 0.18, 0.4, 0.3, 0.1])
        hosts, views = [], []
        for _ in range(2):
            shape = np.where(rng.random(len(sizes)) < 0.6, sizes, 1)[rng.integers(2) :]
            hosts.append(host := numbers(rng, INTEGERS[rng.integers(7)], tuple(shape)))
            views.append(device.empty(host.nbytes + 40, "u1").view_at(rng.integers(40), host.shape, host.dtype))
            views[-1][...] = host
        assert_same(views[0] - views[1], hosts[0] - hosts[1])


def test_in_place(device):
    for dtype in ("u1", "i2", "f4", "i8"):
        host = np.arange(23, dtype=dtype)
        array = same = device.array(host)
        for each in (host, array):
            each *= 3
            each[:5] += each[7]  # which ends within a word
            each[3:] -= each[:-3]
            each[::2] //= 2
        assert_same(same, host)
    halves = device.array(np.ones(3, "f2"))
    halves += device.array(np.full(3, 0.1))
    assert_same(halves, np.full(3, 1.1, "f2"))


def test_the_functions_take_what_is_on_the_host(one_device):
    host = np.arange(4, dtype="f4")
    assert_same(vkc.arrays.maximum(one_device.array(host), host[::-1].astype(">f4")), np.maximum(host, host[::-1]))
    assert_same(vkc.arrays.minimum(np.float64(2), one_device.array(host)), np.minimum(np.float64(2), host))
    assert_same(vkc.arrays.where([True, False] * 2, one_device.array(host), True), np.where([1, 0] * 2, host, True))
    np.testing.assert_array_equal(vkc.arrays.sqrt(host, device=one_device), np.sqrt(host), strict=True)


def test_without_float64_only_its_arithmetic_is_refused(one_device):
    floor = vkc.device(f"{one_device.id}@portable")
    host = numbers(np.random.default_rng(9), "f8", (4, 5))
    doubles, counts = floor.array(host), floor.arange(5)
    assert_same(vkc.arrays.where(doubles > 1, -doubles, counts).T, np.where(host > 1, -host, range(5)).T)
    assert_same(doubles.max(axis=0), host.max(axis=0))
    assert_same((counts * 2**40 // 3).sum(), (np.arange(5) * 2**40 // 3).sum())
    for call in (lambda: doubles + 1, lambda: counts / 2, doubles.sum, counts.mean, lambda: floor.arange(0, 1, 0.1)):
        with pytest.raises(vkc.UnsupportedError, match=r'computes in float64, which .* lacks; .*"float32"'):
            call()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda d, a: a + d.zeros(2, "u1"), ValueError, r"add: the shapes \(4, 3\) and \(2,\) do not broadcast"),
        (lambda d, a: a + 256, ValueError, "add: uint8 cannot hold 256"),
        (lambda d, a: a & 1.0, TypeError, "got uint8 and a Python float"),
        (lambda d, a: -(a > 0), TypeError, "got bools; use ~"),
        (lambda d, a: a + d.zeros(3, "c8"), TypeError, "add: expected bools, integers or floats.*complex64"),
        (lambda d, a: d.zeros(3, ">i4").sum(), TypeError, "byte order"),
        (lambda d, a: a.astype("float33"), TypeError, "astype: dtype"),
        (lambda d, a: operator.imul(a, 0.5), TypeError, "float64 cannot go into an array of uint8"),
        (lambda d, a: operator.iadd(a[0], a), ValueError, r"shape \(4, 3\) cannot go into an array of shape \(3,\)"),
        (lambda d, a: a + vkc.device(f"{d.id}@portable").zeros(3), ValueError, "expected arrays on one device"),
        (lambda d, a: vkc.arrays.sqrt("4"), TypeError, "sqrt: expected numbers"),
        (lambda d, a: vkc.arrays.sqrt(a, device=f"{d.id}@portable"), ValueError, "sqrt: expected an array on"),
        (lambda d, a: vkc.arrays.clip(a, None, None), ValueError, "None for both"),
        (lambda d, a: (a + 1, a.free(), a + 1), RuntimeError, "was freed"),
        (lambda d, a: a.sum(2), ValueError, "axis 2 is out of bounds"),
        (lambda d, a: a.sum((0, -2)), ValueError, "repeated"),
        (lambda d, a: a.max(0.5), TypeError, "max: axis: expected an int"),
        (lambda d, a: a[:0].min(0), ValueError, "length 0 has no min"),
        (lambda d, a: a.mean(dtype="i4"), TypeError, "expected a float"),
        (lambda d, a: a.transpose(0), ValueError, "all 2 axes"),
        (lambda d, a: a[::0], IndexError, "step cannot be zero"),
        (lambda d, a: a.__setitem__(np.s_[:, 0], a[0]), ValueError, r"expected an array like <Array \(4,\)"),
        (lambda d, a: d.full(3, 1.5, "i4"), ValueError, "full: int32 cannot hold 1.5"),
        (lambda d, a: d.full(3, [1, 2]), ValueError, "does not broadcast"),
        (lambda d, a: d.ones(-1), ValueError, "ones: shape"),
        (lambda d, a: d.arange(0, 5, 0), ValueError, "other than 0"),
        (lambda d, a: d.arange(300, dtype="u1"), ValueError, "uint8 cannot hold 299"),
        (lambda d, a: d.arange(np.inf), ValueError, "finite"),
        (lambda d, a: d.arange("3"), TypeError, "ints or floats"),
    ],
)
def test_refusals(one_device, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(one_device, one_device.zeros((4, 3), "uint8"))
    assert isinstance(caught.value, vkc.Error)
