"""Operations within subgroups, each of which is a run of lanes."""

from collections.abc import Callable

import numpy as np

from vkcompute.errors import UnsupportedError
from vkcompute.simulator.doubts import Hazard
from vkcompute.simulator.grid import ballots
from vkcompute.simulator.instructions.float_rules import after_reduction
from vkcompute.simulator.instructions.integers import viewed
from vkcompute.simulator.program import Site
from vkcompute.simulator.state import Handler, State
from vkcompute.simulator.values import Doubt, Lanes, either, over_components
from vkcompute.toolchain.opcodes import Op

_REDUCE, _INCLUSIVE, _EXCLUSIVE, _CLUSTERED = range(4)
_QUAD = 4
_NO_SUCH_LANE = Hazard(
    "undefined",
    "lane {0} takes a value from lane {1}, which its subgroup of {2} lacks, or which is not running",
    "keep the lane below gl_SubgroupSize, call this where all of the subgroup run, or discard the value",
)
_LANE_DIFFERS = Hazard(
    "undefined",
    "a broadcast is asked for lane {0} here, and for lane {1} by another of the subgroup",
    "use subgroupShuffle(), whose lane may differ",
)
_WIDE_CLUSTER = Hazard(
    "undefined",
    "a cluster of {0} is wider than the subgroup of {1}",
    "keep clusters to 4 lanes, or choose their size by gl_SubgroupSize",
)
_EMPTY_BALLOT = Hazard(
    "undefined", "a set bit is sought in a ballot that has none", "test the ballot against zero first"
)
_NO_SUCH_BIT = Hazard("undefined", "bit {0} is taken from a ballot of {1} lanes", "keep it below gl_SubgroupSize")
_ARITHMETIC: dict[str, tuple[np.ufunc, str]] = {  # with the kind of number that it works on
    **{f"{letter}Add": (np.add, kind) for letter, kind in (("I", "u"), ("F", "f"))},
    **{f"{letter}Mul": (np.multiply, kind) for letter, kind in (("I", "u"), ("F", "f"))},
    **{f"{letter}Min": (np.fmin, kind) for letter, kind in (("S", "i"), ("U", "u"), ("F", "f"))},
    **{f"{letter}Max": (np.fmax, kind) for letter, kind in (("S", "i"), ("U", "u"), ("F", "f"))},
    **{f"{family}And": (np.bitwise_and, "u") for family in ("Bitwise", "Logical")},
    **{f"{family}Or": (np.bitwise_or, "u") for family in ("Bitwise", "Logical")},
    **{f"{family}Xor": (np.bitwise_xor, "u") for family in ("Bitwise", "Logical")},
}


def _lane_ids(state: State) -> np.ndarray:
    return np.arange(state.batch.width) % state.grid.subgroups.lanes


def _identity(function: np.ufunc, dtype: np.dtype) -> np.ndarray:
    if function.identity is not None:
        return np.array(function.identity).astype(dtype)
    least, most = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(most if function is np.fmin else least, dtype)


def _across(state: State, function: np.ufunc, data: np.ndarray, how: int = _REDUCE, size: int = 0) -> np.ndarray:
    """A reduction or a scan over the running lanes of each subgroup, or of each cluster of a `size`."""
    identity, size = _identity(function, data.dtype), size or state.grid.subgroups.lanes
    running = np.where(state.mask.bits, data, identity)
    rows = running.reshape(*running.shape[:-1], -1, size)
    if how in (_REDUCE, _CLUSTERED):
        return np.repeat(function.reduce(rows, axis=-1, dtype=data.dtype), size, axis=-1)
    totals = function.accumulate(rows, axis=-1, dtype=data.dtype)
    if how == _EXCLUSIVE:
        totals = np.roll(totals, 1, axis=-1)
        totals[..., 0] = identity
    return totals.reshape(running.shape)


def _doubt_across(state: State, doubt: Doubt, how: int = _REDUCE, size: int = 0) -> Doubt:
    return None if doubt is None else _across(state, np.bitwise_or, doubt, how, size)


def _arithmetic(function: np.ufunc, kind: str) -> Handler:
    def handle(state: State, site: Site) -> Lanes:
        how, value, lanes = site.operands[1], state.values[site.operands[2]], state.grid.subgroups.lanes
        if how > _CLUSTERED:
            raise UnsupportedError("the simulator lacks partitioned subgroups")
        asked = state.literal(site.operands[3]) if how == _CLUSTERED else lanes
        size = min(asked, lanes)
        data = _across(state, function, value.data if kind == "f" else viewed(value.data, kind), how, size)
        if state.program.rounds_up and function is np.add and kind == "f":
            data = data + np.spacing(_across(state, function, np.abs(value.data), how, size))
        too_wide = state.mark(
            _WIDE_CLUSTER, site, np.array([asked > lanes]), [np.array([asked]), np.array([lanes])], ""
        )
        result = Lanes(data.view(value.data.dtype), either(_doubt_across(state, value.doubt, how, size), too_wide))
        if kind != "f":
            return result
        was_finite = _across(state, np.bitwise_and, np.isfinite(value.data), how, size)
        return after_reduction(state, site, "a subgroup's result", result, was_finite & (function.identity is not None))

    return handle


def _first_running(state: State) -> np.ndarray:
    return _across(state, np.fmin, _lane_ids(state))


def _from_lanes(state: State, site: Site, value: Lanes, sources: np.ndarray, doubt: Doubt = None) -> Lanes:
    lanes, width, own = state.grid.subgroups.lanes, state.batch.width, _lane_ids(state)
    is_inside = (sources >= 0) & (sources < lanes)
    chosen = np.arange(width) + np.where(is_inside, sources - own, 0)
    missing = state.mark(
        _NO_SUCH_LANE, site, ~(is_inside & state.mask.bits[chosen]), [own, sources, np.array([lanes])], ""
    )
    taken = value.moved(lambda array: array if array.shape[-1] == 1 else array.take(chosen, axis=-1))
    return Lanes(taken.data, either(taken.doubt, doubt, missing))


def _shuffle(source_of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Handler:
    """`source_of` takes a lane's own number and the instruction's operand."""

    def handle(state: State, site: Site) -> Lanes:
        value, operand = state.operands(site, 1)
        given, doubt = viewed(operand.data, "u").astype(np.int64), operand.doubt
        if site.op == Op.GroupNonUniformBroadcast and len(given) > 1:
            least = _across(state, np.fmin, given)
            doubt = either(doubt, state.mark(_LANE_DIFFERS, site, given != least, [given, least], ""))
        return _from_lanes(state, site, value, source_of(_lane_ids(state), given), doubt)

    return handle


def _broadcast_first(state: State, site: Site) -> Lanes:
    return _from_lanes(state, site, state.values[site.operands[1]], _first_running(state))


def _vote(function: np.ufunc) -> Handler:
    def handle(state: State, site: Site) -> Lanes:
        vote = state.values[site.operands[1]]
        result, doubt = _across(state, function, vote.data), _doubt_across(state, vote.doubt)
        if doubt is not None:  # one sure vote against `all`, or for `any`, decides
            doubt = doubt * ~_across(state, np.bitwise_or, (vote.data != bool(function.identity)) & (vote.doubt == 0))
        return Lanes(result, doubt)

    return handle


def _all_equal(state: State, site: Site) -> Lanes:
    value = state.values[site.operands[1]]
    agrees = value.data == _broadcast_first(state, site).data
    is_vector = agrees.ndim > 1
    doubt = _doubt_across(state, over_components(value) if is_vector else value.doubt)
    return Lanes(_across(state, np.bitwise_and, agrees.all(axis=0) if is_vector else agrees), doubt)


def _ballot(state: State, site: Site) -> Lanes:
    vote, lanes = state.values[site.operands[1]], state.grid.subgroups.lanes
    words = ballots((vote.data & state.mask.bits).reshape(-1, lanes))
    return Lanes(np.repeat(words, lanes, axis=1), _doubt_across(state, vote.doubt))


def _bits_of(state: State, ballot: Lanes) -> np.ndarray:
    """For each lane, a row with those of its ballot's bits that stand for lanes."""
    words = np.ascontiguousarray(np.broadcast_to(ballot.data, (4, state.batch.width)).T)
    return np.unpackbits(words.view(np.uint8), axis=1, count=state.grid.subgroups.reported, bitorder="little").view(
        bool
    )


def _ballot_bit(state: State, site: Site) -> Lanes:
    ballot, *given = state.operands(site, 1)
    index = Lanes(viewed(given[0].data, "u"), given[0].doubt) if given else Lanes(_lane_ids(state))
    size = state.grid.subgroups.reported
    missing = state.mark(_NO_SUCH_BIT, site, index.data >= size, [index.data, np.array([size])], "")
    bit = _bits_of(state, ballot)[np.arange(state.batch.width), index.data % size]
    return Lanes(bit, either(over_components(ballot), index.doubt, missing))


def _ballot_count(state: State, site: Site) -> Lanes:
    how, ballot = site.operands[1], state.values[site.operands[2]]
    bits = _bits_of(state, ballot)
    if how != _REDUCE:
        bits = bits & (np.arange(bits.shape[1]) < _lane_ids(state)[:, None] + (how == _INCLUSIVE))
    return Lanes(bits.sum(axis=1, dtype=site.type.dtype), over_components(ballot))


def _ballot_find(state: State, site: Site) -> Lanes:
    ballot = state.values[site.operands[1]]
    bits = _bits_of(state, ballot)
    is_lowest = site.op == Op.GroupNonUniformBallotFindLSB
    found = bits.argmax(axis=1) if is_lowest else bits.shape[1] - 1 - bits[:, ::-1].argmax(axis=1)
    empty = state.mark(_EMPTY_BALLOT, site, bits.sum(axis=1) == 0, (), "")
    return Lanes(found.astype(site.type.dtype), either(over_components(ballot), empty))


_BY_NAME: dict[str, Handler] = {
    **{name: _arithmetic(*how) for name, how in _ARITHMETIC.items()},
    "Elect": lambda state, site: Lanes(_lane_ids(state) == _first_running(state)),
    "All": _vote(np.bitwise_and),
    "Any": _vote(np.bitwise_or),
    "AllEqual": _all_equal,
    "BroadcastFirst": _broadcast_first,
    **dict.fromkeys(("Broadcast", "Shuffle"), _shuffle(lambda _, lane: lane)),
    "ShuffleXor": _shuffle(np.bitwise_xor),
    "ShuffleUp": _shuffle(np.subtract),
    "ShuffleDown": _shuffle(np.add),
    "QuadBroadcast": _shuffle(lambda own, index: np.where(index < _QUAD, own - own % _QUAD + index, -1)),
    "QuadSwap": _shuffle(lambda own, direction: own ^ direction + 1),
    "Ballot": _ballot,
    **dict.fromkeys(("InverseBallot", "BallotBitExtract"), _ballot_bit),
    "BallotBitCount": _ballot_count,
    **dict.fromkeys(("BallotFindLSB", "BallotFindMSB"), _ballot_find),
}
CORE: dict[int, Handler] = {Op[f"GroupNonUniform{name}"]: handler for name, handler in _BY_NAME.items()}
