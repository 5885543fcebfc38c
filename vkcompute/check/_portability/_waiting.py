"""Loops that wait for another group, which Vulkan does not promise to run in the meantime.

A loop waits if what ends it is read from the device's memory, and it has an idle trip: a way round that reads the same
place again and changes nothing that its end depends on. Only another invocation can then end it. A retry of a
compare-and-swap, a queue of work, a walk along a list and a bounded spin all change something on every trip.
"""

from collections.abc import Iterable, Iterator

from vkcompute.check._portability._flow.control import Flow
from vkcompute.check._portability._flow.graph import BOOL, Block, Node, Pseudo
from vkcompute.check._portability._flow.values import only_reads, settled
from vkcompute.check._portability._report import Finding
from vkcompute.runtime import profiles
from vkcompute.toolchain.opcodes import BuiltIn, Op, Storage
from vkcompute.toolchain.signatures import ATOMICS

_WITHOUT_PROGRESS = ("apple", profiles.MINIMUM, profiles.PORTABLE)
_OF_DEVICE = {Storage.Uniform, Storage.StorageBuffer, Storage.PhysicalStorageBuffer, Storage.Image}
_STORES = {Op.Store, Op.ImageWrite, Op.AtomicStore}
_COUNTING = {Op.AtomicIAdd, Op.AtomicISub, Op.AtomicIIncrement, Op.AtomicIDecrement}
# The atomics that change nothing more when they are repeated with the same operands, as in taking a lock.
_IDEMPOTENT = {Op.AtomicExchange, Op.AtomicCompareExchange, *range(Op.AtomicSMin, Op.AtomicOr + 1)}
_MOST_STATES = 20_000  # of the search for an idle trip

_Field = tuple[int, int | None]  # a variable, and the member of its block
_Claim = tuple[Node, Node | bool]  # a value, and the phi of the header that it must leave alone, or what it must be


def waiting_loops(flow: Flow, name: str) -> Iterator[Finding]:
    suspects = [header for header in flow.loops if _Loop(flow, header).polls]
    if not suspects:
        return
    branches = [block.branch for header in suspects for block in flow.loops[header] if block.branch]
    flow, told = settled(flow, branches).flow, set()
    for header in suspects:
        if header in flow.loops:
            loop = _Loop(flow, header)
            poll = next(filter(loop.waits_on, loop.polls), None)
            if poll and (finding := _finding(loop, poll, name)) not in told:
                told.add(finding)
                yield finding


def _finding(loop: "_Loop", poll: Node, name: str) -> Finding:
    assert poll.place
    memory, concerned = loop.flow.graph.name_of(poll.place), _WITHOUT_PROGRESS
    unpromised = "Vulkan does not promise that one group runs while another waits, and on Apple's GPUs it may never end"
    if poll.op in _IDEMPOTENT and not only_reads(loop.flow, poll):
        cause = f"this loop spins until the holder of the lock {memory} lets go. {unpromised}"
        remedy = (
            "do without the lock: use one atomic, or a loop of atomicCompSwap on the value itself, or a second pass"
        )
    elif _is_grid_barrier(loop, poll):
        cause = (
            f"this loop waits on {memory} for all the groups to arrive. A GPU runs only so many groups at once, and "
            "the others cannot start until those end, so a larger launch hangs"
        )
        remedy = "end the shader here, and do the rest in a second launch, or in whichever group is the last to arrive"
        return Finding("failure", "waiting", name, cause, remedy)._at(poll.line)
    else:
        cause = f"this loop waits until another group changes {memory}. {unpromised}"
        remedy = "split the work into two launches, or bound the spin and then compute the missing value in this group"
    return Finding("failure", "waiting", name, cause, remedy, profiles=concerned)._at(poll.line)


def _is_grid_barrier(loop: "_Loop", poll: Node) -> bool:
    """Whether each group announces itself, and then waits for something that is the same for all of them."""
    flow = loop.flow
    earlier = [
        access
        for access in flow.graph.accesses
        if flow.number.get(access.block, len(flow.order)) < flow.number[loop.header]
        and _is_of_device(access)
        and _writes(flow, access)
    ]
    ends = _ancestors(flow, map(flow.condition_of, loop.exits))
    leading = _ancestors(flow, (flow.condition_of(branch) for branch, _ in flow.conditions(loop.header)))

    def inputs(nodes: set[Node]) -> set[int]:
        return {node.detail for node in nodes if node.op == Pseudo.Input}

    of_group = {BuiltIn.WorkgroupId, BuiltIn.GlobalInvocationId}
    if BuiltIn.NumWorkgroups in inputs(ends | leading) and not inputs(ends) & of_group:
        return bool(earlier)
    is_own = inputs(ends) & of_group or ends.intersection(earlier) or any(map(_is_shared, ends))
    return not is_own and any(access.op in _COUNTING for access in earlier)


def _ancestors(flow: Flow, nodes: Iterable[Node]) -> set[Node]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += flow.operands(node)
    return found


def _field(access: Node) -> _Field:
    assert access.place
    return access.place.variable, access.place.member


def _is_of_device(node: Node) -> bool:
    return node.place is not None and node.place.storage in _OF_DEVICE


def _is_shared(node: Node) -> bool:
    return node.place is not None and node.place.storage == Storage.Workgroup


def _writes(flow: Flow, access: Node) -> bool:
    return access.op in _STORES or (access.op in ATOMICS and not only_reads(flow, access))


class _Loop:
    def __init__(self, flow: Flow, header: Block) -> None:
        self.flow, self.header, self._body = flow, header, flow.loops[header]
        self.exits = list(dict.fromkeys(block for block, _ in flow.exits[header]))
        self._writes = [each for each in flow.graph.accesses if each.block in self._body and _writes(flow, each)]
        self._deciding = self._slice((block.branch for block in self.exits if block.branch), with_control=True)
        self.polls = sorted(filter(self._is_poll, self._deciding), key=lambda node: node.position)
        self._addressing: set[Node] = set()  # the carried values that say where the poll in question reads

    def _slice(self, nodes: Iterable[Node], with_control: bool = False) -> set[Node]:
        """These values and what they come from within the loop, by way of shared memory too."""
        flow, found, waiting = self.flow, set(), list(nodes)
        while waiting:
            if (node := waiting.pop()) in found or node.block not in self._body:
                continue
            found.add(node)
            waiting += flow.operands(node)
            if _is_shared(node) and node.op not in _STORES:
                waiting += [write for write in self._writes if _field(write) == _field(node)]
            if with_control:
                deciding = [branch for branch, _ in flow.controls[node.block]]
                deciding += flow.joins[node.block] if node.op == Op.Phi else []
                waiting += [block.branch for block in deciding if block.branch]
        return found

    def _is_carried(self, node: Node) -> bool:
        return node.op == Op.Phi and node.block is self.header

    def _is_poll(self, node: Node) -> bool:
        """Whether it reads something that another group may write, and could go on doing so to no effect."""
        if not _is_of_device(node) or node.op in _STORES:
            return False
        if node.op not in ATOMICS:
            written = (each for each in self.flow.graph.accesses if _field(each) == _field(node))
            return self.flow.graph.is_coherent(node) or any(_writes(self.flow, each) for each in written)
        if only_reads(self.flow, node):
            return True
        sources = self._slice(self.flow.operands(node)[node.arguments]) - {node}
        is_repeated = not any(each.op == Op.Phi or _is_shared(each) or self._is_read_anew(each) for each in sources)
        return node.op in _IDEMPOTENT and is_repeated

    def _is_read_anew(self, node: Node) -> bool:
        return _is_of_device(node) and any(_field(write) == _field(node) for write in self._writes)

    def waits_on(self, poll: Node) -> bool:
        flow = self.flow
        progress = {write for write in self._writes if _field(write) == _field(poll) and write not in self.polls}
        progress |= set(filter(self._makes_progress, self._deciding))
        if not all(map(self._follows_poll, progress)):
            return False
        carried = set(filter(self._is_carried, self._deciding))
        addressing = self._slice(flow.operands(poll)[: poll.arguments.start])
        self._addressing = set(filter(self._is_carried, addressing))
        if any(each.op == Op.Phi and each.block in flow.loops and each.block is not self.header for each in addressing):
            return False  # an inner loop walks through memory, and is judged by itself
        if not flow.graph.is_coherent(poll) and self._addressing:
            return False  # an ordinary search through a buffer
        return self._has_idle_trip(poll, carried, {node.block for node in progress})

    def _makes_progress(self, node: Node) -> bool:
        """Whether it gives the loop's end something new by itself: a ticket, a retry, the time or a count in memory."""
        if node.op == Op.ReadClockKHR:
            return True
        if _is_of_device(node):
            return node not in self.polls and _writes(self.flow, node)
        if not _is_shared(node) or not _writes(self.flow, node):
            return False
        return node.op in _COUNTING or node in self._slice(self.flow.operands(node)[node.arguments])

    def _follows_poll(self, node: Node) -> bool:
        """Whether a trip does it or not according to what was polled, as when a lock has been taken."""
        inner = [branch for branch, _ in self.flow.conditions(node.block) if branch not in self.exits]
        return not self._slice(map(self.flow.condition_of, inner)).isdisjoint(self.polls)

    def _has_idle_trip(self, poll: Node, carried: set[Node], avoided: set[Block]) -> bool:
        """Search backwards from the header for a way round on which every carried value can stay as it is."""
        flow = self.flow
        waiting = [(self.header, frozenset[_Claim]((phi, phi) for phi in carried), False, True)]
        seen = set[object]()
        while waiting and len(seen) < _MOST_STATES:
            if (state := waiting.pop()) in seen or state[0] in avoided:
                continue
            seen.add(state)
            block, claims, has_polled, is_start = state
            has_polled |= block is poll.block
            if block is self.header and not is_start:
                if has_polled:
                    return True
                continue
            for at, source in enumerate(flow.sources[block]):
                if source not in self._body or flow.is_back_edge(source, block) != is_start:
                    continue
                earlier = [
                    (flow.operands(node)[at] if node.op == Op.Phi and node.block is block else node, goal)
                    for node, goal in claims
                ]
                if source.branch and source.branch.op == Op.BranchConditional and len(flow.targets[source]) > 1:
                    earlier.append((flow.condition_of(source), source.targets[0] is block))
                for way in self._ways_for_all(earlier):
                    if not any((node, not goal) in way for node, goal in way if isinstance(goal, bool)):
                        # What is assumed of a condition matters no more above the block that computes it.
                        kept = (each for each in way if each[0].op == Op.Phi or each[0].block is not source)
                        waiting.append((source, frozenset(kept), has_polled, False))
        return False

    def _ways_for_all(self, claims: Iterable[_Claim]) -> list[frozenset[_Claim]]:
        ways = [frozenset[_Claim]()]
        for claim in claims:
            ways = list({way | further for further in self._ways(*claim) for way in ways})
        return ways

    def _ways(self, value: Node, goal: Node | bool) -> list[frozenset[_Claim]]:
        """The ways in which a claim can hold, each as the claims on phis and on conditions that are left of it."""
        operands = self.flow.operands(value)
        if value.op == Op.Phi and value.block in self._body and value.block not in self.flow.loops:
            return [frozenset([(value, goal)])]
        if value.op == Op.Select and value.block in self._body:
            condition, if_true, if_false = operands
            choices = ([(condition, True), (if_true, goal)], [(condition, False), (if_false, goal)])
            return [way for choice in choices for way in self._ways_for_all(choice)]
        if isinstance(goal, bool):  # which an integer is by being zero or not
            if value.op in (Op.LogicalNot, Op.Bitcast):
                return self._ways(operands[0], goal != (value.op == Op.LogicalNot))
            if value.op == Pseudo.Constant:
                return [frozenset()] * (bool(value.detail) == goal)
            if value.op == (Op.LogicalAnd if goal else Op.LogicalOr):
                return self._ways_for_all((each, goal) for each in operands)
            return [frozenset([(value, goal)])] * (value.type == BOOL)
        if value.op in (Op.IAdd, Op.ISub) and operands[0] is goal:  # as in `at -= is_ready ? 1 : 0`
            return self._ways(operands[1], False)
        return [frozenset()] * (value is goal or self._is_as_good_as(value, goal))

    def _is_as_good_as(self, value: Node, carried: Node) -> bool:
        """Whether a trip that gives a carried value this new one has come no nearer to the end."""
        if carried in self._addressing:
            return False
        if value.op == Pseudo.Constant:  # such as `done = false`
            first = self.flow.operands(carried)[0]
            return first.op == Pseudo.Constant and first.detail == value.detail
        sources = self._slice([value])
        is_counted = any(self._is_carried(each) and each not in self._addressing for each in sources)
        return not is_counted and not sources.isdisjoint(self.polls)  # it only holds what was polled
