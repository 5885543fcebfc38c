"""How a graph's blocks depend on its branches, and which store each load of a local variable sees."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from vkcompute.check._portability._flow.graph import BOOL, Block, Graph, Local, Node, Pseudo
from vkcompute.toolchain.opcodes import Op

Edge = tuple[Block, Block]


class Flow:
    """A graph without its dead edges, and without the blocks that only those lead to."""

    def __init__(self, graph: Graph, dead: Collection[Edge] = ()) -> None:
        self.graph = graph
        self.targets: dict[Block, list[Block]] = {}
        waiting = [graph.entry]
        while waiting:
            if (block := waiting.pop()) not in self.targets:
                self.targets[block] = [each for each in dict.fromkeys(block.targets) if (block, each) not in dead]
                waiting += self.targets[block]
        self.order = _reverse_postorder(graph.entry, self.targets)
        self.number = {block: at for at, block in enumerate(self.order)}
        self.sources: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for target in self.targets[block]:
                self.sources[target].append(block)
        self._dominator = _immediate_dominators(self.order, self.sources)
        self._frontier = self._dominance_frontiers()

        self.loops = {block: body for block in self.order if (body := self._body_of_loop(block))}  # by header
        self._headers: defaultdict[Block, list[Block]] = defaultdict(list)  # of the loops that a block is in
        for header, body in self.loops.items():
            for block in body:
                self._headers[block].append(header)

        self.exits: dict[Block, list[Edge]] = {header: [] for header in self.loops}
        for block in self.order:
            for header in self._headers[block]:
                self.exits[header] += [(block, each) for each in self.targets[block] if each not in self.loops[header]]

        self.controls: defaultdict[Block, list[Edge]] = defaultdict(list)  # the choices that lead straight to a block
        self.joins: defaultdict[Block, list[Block]] = defaultdict(list)  # the branches whose paths meet at a block
        self._escapes: defaultdict[Block, list[Block]] = defaultdict(list)  # those that decide a loop's trip count
        post_dominator = self._post_dominators()
        for block in self.order:
            if len(self.targets[block]) > 1:
                self._follow_branch(block, post_dominator)

        self._operands: dict[Node, tuple[Node, ...]] = {}
        self._phi_blocks: dict[Local, set[Block]] = {}
        self._incoming: dict[tuple[Local, Block], Node] = {}

    def is_back_edge(self, source: Block, target: Block) -> bool:
        return self.number[source] >= self.number[target]

    def conditions(self, block: Block) -> list[Edge]:
        """Every choice that decides whether, or how often, a block runs. The nearest come first."""
        found = list(self.controls[block])
        seen = {block}
        for branch, _ in found:  # which grows
            if branch not in seen:
                seen.add(branch)
                found += self.controls[branch]
        return found

    def left_by(self, value: Node, user: Block) -> list[Block]:
        """The branches that decide which trip's value a block gets, of the loops that it follows."""
        headers = self._headers.get(value.block, ())
        return [branch for header in headers if user not in self.loops[header] for branch in self._escapes[header]]

    def operands(self, node: Node) -> tuple[Node, ...]:
        """With each local variable replaced by the value that it holds. A phi has one for each of `sources`."""
        if node not in self._operands:
            if node.op != Op.Phi:
                self._operands[node] = tuple(map(self._resolved, node.operands))
            else:
                self._operands[node] = tuple(self._phi_operand(node, source) for source in self.sources[node.block])
        return self._operands[node]

    def condition_of(self, block: Block) -> Node:
        assert block.branch
        return self.operands(block.branch)[0]

    def _phi_operand(self, phi: Node, source: Block) -> Node:
        if isinstance(phi.detail, Local):
            value = self._resolved(source.stores.get(phi.detail) or self._on_entering(phi.detail, source))
        else:
            value = self._resolved(phi.operands[phi.detail.index(source)])
        if phi.type == BOOL and source.branch and source.branch.op == Op.BranchConditional:
            # Where && or || has skipped its right side, the branch says what its left side was.
            condition, is_true = self.condition_of(source), source.targets[0] is phi.block
            if condition is not value and condition.op == Op.LogicalNot:
                condition, is_true = self.operands(condition)[0], not is_true
            if condition is value and source.targets[0] is not source.targets[1]:
                return self.graph.true if is_true else self.graph.false
        return value

    def _resolved(self, node: Node) -> Node:
        while node.op == Pseudo.Incoming:
            node = self._on_entering(node.detail, node.block)
        return node

    def _on_entering(self, local: Local, block: Block) -> Node:
        phi_blocks, passed = self._blocks_with_phis(local), []
        while (found := self._incoming.get((local, block))) is None:
            passed.append(block)
            if block in phi_blocks:
                found = Node(Op.Phi, local.type, block, -1, detail=local)
            elif block is self.graph.entry:
                found = local.initial
            else:
                block = self._dominator[block]
                found = block.stores.get(local)
            if found:
                break
        self._incoming.update(((local, each), found) for each in passed)
        return found

    def _blocks_with_phis(self, local: Local) -> set[Block]:
        if local not in self._phi_blocks:
            found = self._phi_blocks[local] = set()
            waiting = list(local.stored_in)
            while waiting:
                new = self._frontier[waiting.pop()] - found
                found |= new
                waiting += new
        return self._phi_blocks[local]

    def _dominance_frontiers(self) -> defaultdict[Block, set[Block]]:
        frontiers = defaultdict[Block, set[Block]](set)
        for block, sources in self.sources.items():
            for runner in sources:
                while runner is not self._dominator[block] and block not in frontiers[runner]:
                    frontiers[runner].add(block)
                    runner = self._dominator[runner]
        return frontiers

    def _body_of_loop(self, header: Block) -> set[Block]:
        """The blocks from which a loop's header is reached again. Nothing, for a block that is no header."""
        waiting = [source for source in self.sources[header] if self.is_back_edge(source, header)]
        body = {header} if waiting else set()
        while waiting:
            if (block := waiting.pop()) not in body:
                body.add(block)
                waiting += self.sources[block]
        return body

    def _post_dominators(self) -> dict[Block, Block]:
        end = Block()
        backwards = {**self.sources, end: [block for block in self.order if not self.targets[block]]}
        while len(order := _reverse_postorder(end, backwards)) <= len(self.order):  # there is an endless loop
            backwards[end].append(max(set(self.order) - set(order), key=self.number.__getitem__))
        onwards = self.targets | {block: [*self.targets[block], end] for block in backwards[end]}
        return _immediate_dominators(order, onwards)

    def _follow_branch(self, branch: Block, post_dominator: Mapping[Block, Block]) -> None:
        meeting = post_dominator[branch]
        for target in self.targets[branch]:
            block = target
            while block is not meeting:
                self.controls[block].append((branch, target))
                block = post_dominator[block]
        parted = [(branch, target) for target in self.targets[branch]]
        for header in self._repeated_before(branch, meeting):
            self._escapes[header].append(branch)
            parted += self.exits[header]
            if meeting in self.loops[header]:  # all come to it, but on different trips
                for block in self.loops[header]:
                    self.controls[block].append((branch, block))
        for block in self._meetings(parted, meeting):
            self.joins[block].append(branch)

    def _repeated_before(self, branch: Block, meeting: Block) -> set[Block]:
        """The loops round a branch which one of its paths can start again before it meets the others."""
        headers, seen = self._headers[branch], {branch, meeting}
        found, waiting = {header for header in headers if meeting not in self.loops[header]}, [branch]
        while waiting and len(found) < len(headers):
            block = waiting.pop()
            for target in self.targets[block]:
                if target in headers and target is not meeting and self.is_back_edge(block, target):
                    found.add(target)
                if target not in seen and target in self.loops[headers[0]]:
                    seen.add(target)
                    waiting.append(target)
        return found

    def _meetings(self, edges: Iterable[Edge], last: Block) -> Iterator[Block]:
        """The blocks where paths that start with different ones of these edges first meet."""
        starts = set(edges)
        last_start = max(self.number[source] for source, _ in starts)
        arrivals: defaultdict[Block, set[object]] = defaultdict(set)  # the edges, or earlier meetings, that they left
        for source, target in starts:
            if not self.is_back_edge(source, target):
                arrivals[target].add((source, target))
        waiting = sorted(self.number[block] for block in arrivals)
        while waiting:
            block = self.order[heapq.heappop(waiting)]
            if is_meeting := len(arrivals[block]) > 1:
                yield block
            if not waiting:
                return
            # No other path can enter what a block dominates, unless it starts there.
            onwards = self._frontier[block] if self.number[block] > last_start else self.targets[block]
            for target in () if block is last else onwards:
                if (block, target) not in starts and not self.is_back_edge(block, target):
                    if target not in arrivals:
                        heapq.heappush(waiting, self.number[target])
                    arrivals[target] |= {block} if is_meeting else arrivals[block]


def _reverse_postorder(first: Block, targets: Mapping[Block, Sequence[Block]]) -> list[Block]:
    seen, finished, path = {first}, [], [(first, reversed(targets[first]))]
    while path:
        for target in path[-1][1]:
            if target not in seen:
                seen.add(target)
                path.append((target, reversed(targets[target])))
                break
        else:
            finished.append(path.pop()[0])
    return finished[::-1]


def _immediate_dominators(order: Sequence[Block], sources: Mapping[Block, Sequence[Block]]) -> dict[Block, Block]:
    """By the iteration of Cooper, Harvey and Kennedy, over blocks in reverse postorder."""
    number = {block: at for at, block in enumerate(order)}
    above, is_changing = {0: 0}, True
    while is_changing:
        is_changing = False
        for at, block in enumerate(order[1:], 1):
            common, *others = [number[source] for source in sources[block] if number[source] in above]
            for other in others:
                while common != other:
                    common, other = (above[common], other) if common > other else (common, above[other])
            if above.get(at) != common:
                above[at], is_changing = common, True
    return {order[at]: order[dominator] for at, dominator in above.items()}
