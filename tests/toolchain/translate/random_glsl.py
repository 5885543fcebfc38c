"""Random GLSL programs that have exactly one right answer.

Nothing in them is undefined: every variable is initialised, indices and shift counts are masked, divisors are neither
0 nor -1, loops are counted, and shared memory changes only between barriers that all invocations reach. Every float is
a whole number of at most 256 in size, so that arithmetic on it is exact whether or not a compiler fuses or reorders it.
"""

import contextlib

from toolchain.translate.random_expressions import Expressions
from toolchain.translate.random_types import (
    BOOL,
    INT,
    SCALARS,
    UINT,
    Array,
    Function,
    Number,
    Struct,
    Variable,
    parts,
)

GROUP = 32
OUTPUT_WORDS = 16  # for each invocation
RECORD_BYTES = 1024  # more than a record takes in any layout


def _digest(text, type_):
    """A uint that depends on every part of a value, but not on the sign of a zero."""
    if not isinstance(type_, Number):
        terms = [_digest(text + selector, part) for selector, part in parts(type_)]
    elif type_.count > 1:
        terms = [_digest(f"{text}.{axis}", Number(type_.scalar)) for axis in "xyzw"[: type_.count]]
    elif type_.is_float:
        return f"uint(int({text}))"
    else:
        return f"uint({text} ^ {text} >> 32)" if "64" in type_.scalar else f"uint({text})"
    return "(" + " + ".join(f"{term} * {2 * at * at + 2 * at + 1}u" for at, term in enumerate(terms)) + ")"


class Program(Expressions):
    """Its `text` has the buffers `x`, `y` and `records` and the constant `turns`, and needs no other features."""

    extensions = ("control_flow_attributes", "scalar_block_layout", "shader_explicit_arithmetic_types")

    def __init__(self, seed, features):
        super().__init__(seed, features)
        self.shares = seed % 3 != 2  # a compiler for the CPU treats a shader without barriers quite differently
        self.layouts = ["std430", "std140"] + ["scalar"] * ("scalar_layout" in features)
        self.lines = []
        self.indent = 0
        self.names = 0
        self.jumps = []  # the statements that may leave the code being written
        self.result = None

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def emit(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    @contextlib.contextmanager
    def braces(self, head, tail="}", variables=(), jumps=()):
        self.emit(f"{head} {{")
        outer = self.variables, self.jumps
        self.variables, self.jumps = [*self.variables, *variables], [*self.jumps, *jumps]
        self.indent += 1
        yield
        self.indent -= 1
        self.variables, self.jumps = outer
        self.emit(tail)

    def declare(self, type_, qualifier=""):
        name = self.name("v")
        self.emit(f"{qualifier}{type_} {name} = {self.value(type_, 2)};")
        self.variables.append(Variable(name, type_))
        return name

    def observe(self, variable):
        """Make a value count towards the output, as does the path that leads here."""
        self.emit(f"trace = trace * 31u + {_digest(variable.text, variable.type)} + {self.names}u;")

    def statements(self, count, depth):
        for _ in range(count):
            simple = [self.assignment] * 4 + [self.declaration, self.invocation, self.carry, self.jump, self.jump]
            self.pick([self.branch, self.loop, self.switch] if depth and self.chance(0.45) else simple)(depth)
        self.observe(self.pick([v for v in self.variables if isinstance(v.type, Number)][-4:]))

    def declaration(self, depth):
        self.declare(self.any_type(), "precise " * self.chance(0.15))

    def assignment(self, depth):
        type_ = self.pick([variable for variable in self.variables if variable.writable]).type
        while not isinstance(type_, Number) and self.chance(0.7):
            type_ = self.pick(parts(type_))[1]
        if isinstance(type_, Number) and self.chance(0.3):
            type_ = Number(type_.scalar, self.random.randint(1, type_.count))
        sign = self.pick(["", "+", "-", "^", "*"]) if isinstance(type_, Number) and type_.is_integer else ""
        self.emit(f"{self.place(type_, 2, writable=True)} {sign}= {self.value(type_, 3)};")

    def invocation(self, depth):
        if self.functions and self.calls_left > 0 and (call := self.call(self.pick(self.functions), 2)):
            self.emit(f"{call};")

    def carry(self, depth):
        name, scalar = self.pick(
            [("uaddCarry", "uint"), ("usubBorrow", "uint"), ("umulExtended", "uint"), ("imulExtended", "int")]
        )
        type_ = self.number_type([scalar])
        operands = f"{self.value(type_, 1)}, {self.value(type_, 1)}"
        first, second = self.declare(type_), self.declare(type_)
        self.emit(
            f"{name}({operands}, {first}, {second});" if "mul" in name else f"{first} = {name}({operands}, {second});"
        )

    def jump(self, depth):
        if self.jumps:
            word = self.pick(self.jumps)
            result = f" {self.value(self.result, 1)}" if word == "return" and self.result else ""
            self.emit(f"if ({self.value(BOOL, 2)} && {self.fresh_data(BOOL)}) {word}{result};")

    def branch(self, depth):
        with self.braces(f"if ({self.value(BOOL, 2)})"):
            self.statements(2, depth - 1)
            if self.jumps and self.jumps[-1] != "return" and self.chance(0.3):
                self.emit(f"{self.jumps[-1]};")
        if self.chance(0.5):
            with self.braces("else"):
                self.statements(1, depth - 1)

    def loop(self, depth):
        k, bound = self.name("k"), self.pick(["3", f"({self.value(INT, 1)} & 3) + 1", "turns"])
        hint = self.pick(["", "", "[[unroll]] ", "[[dont_unroll]] "])
        self.emit(f"int {k} = 0;")
        head, tail = self.pick(
            [
                (f"for (; {k} < {bound}; {k}++)", "}"),
                (f"for (; {k} < {bound}; {k} += {self.value(BOOL, 2)} ? 1 : 2)", "}"),
                (f"while ({k}++ < {bound} && ({k} < 2 || {self.value(BOOL, 1)}))", "}"),
                ("do", f"}} while (++{k} < {bound});"),
                ("while (true)", "}"),
            ]
        )
        self.variables.append(Variable(k, INT, writable=False))
        with self.braces(hint + head, tail, jumps=["break", "continue"]):
            if head == "while (true)":
                self.emit(f"if (++{k} > {bound}) break;")
            elif head == "do":  # lavapipe 22.3 loses what a loop computes before its first exit, if invocations part
                self.emit("if (turns < 0) break;")
            self.statements(2, depth - 1)

    def switch(self, depth):
        labels = [f"case {case}:" for case in self.random.sample(range(-2, 3), 3)] + ["default:"] * self.chance(0.7)
        self.random.shuffle(labels)
        with self.braces(f"switch (({self.value(INT, 2)} & 3) - 2)", jumps=["break"]):
            for label in labels:
                if label != labels[-1] and self.chance(0.2):
                    self.emit(label)
                    continue
                with self.braces(label):
                    self.statements(1, depth - 1)
                    if self.chance(0.6):
                        self.emit(self.pick([f"{word};" for word in self.jumps if word != "return"]))

    def exchange(self, tile):
        """Change shared memory. No expression is evaluated between the barriers."""
        if not self.shares:
            return
        mine, word = self.declare(tile.element), self.declare(UINT)
        operation = self.pick(["Add", "Min", "Max", "And", "Or", "Xor"])
        self.emit("barrier();", f"tile[lane ^ {self.random.randrange(GROUP)}u] = {mine};")
        self.emit(f"atomic{operation}(totals[lane & 3u], {word});", "barrier();")

    def function(self, body):
        """Define a function whose statements `body` writes."""
        self.result = self.pick([None, INT, UINT, BOOL, self.any_type()])
        known = [variable.type for variable in self.variables if variable.writable]
        qualifiers = self.random.choices(["in", "inout", "out"], [3, 3, 1], k=self.pick([1, 2, 3]))
        parameters = [(q, self.any_type() if q == "in" else self.pick([*known, INT, UINT])) for q in qualifiers]
        variables = [Variable(self.name("p"), type_) for _, type_ in parameters]
        listed = ", ".join(f"{q} {v.type} {v.text}" for q, v in zip(qualifiers, variables, strict=True))
        function, self.calls_left = Function(self.name("f"), self.result, parameters), 1
        with self.braces(f"{self.result or 'void'} {function.name}({listed})", variables=variables, jumps=["return"]):
            for qualifier, variable in zip(qualifiers, variables, strict=True):
                if qualifier == "out":
                    self.emit(f"{variable.text} = {self.literal(variable.type)};")
            body()
            if self.result:
                self.emit(f"return {self.value(self.result, 2)};")
        return function

    def struct(self, members):
        struct = Struct(self.name("S"), tuple(members))
        self.emit(f"struct {struct} {{ {' '.join(f'{type_} m{at};' for at, type_ in enumerate(members))} }};")
        self.structs.append(struct)
        return struct

    def header(self):
        """Declare all that is global, and give the type of the shared tile."""
        self.emit("#version 450")
        for name in self.extensions:
            self.emit(f"#extension GL_EXT_{name} : require")
        self.struct([self.any_type() for _ in range(2)])
        stored = [scalar for scalar in self.scalars if "int" in scalar and SCALARS[scalar][1] >= 32]
        inner = self.struct([self.number_type(stored), Array(self.number_type(stored), 2)])
        record = self.struct([self.number_type(stored), self.pick([inner, Array(inner, 2)]), self.number_type(stored)])
        self.structs.remove(record)
        tile = Array(self.pick([inner, self.number_type(["int", "uint", "float"])]), GROUP)
        table, kept = Array(self.number_type(), 3), self.any_type()
        self.emit(
            f"layout(local_size_x = {GROUP}) in;",
            "layout(binding = 0) readonly buffer X { uint x[]; };",
            "layout(binding = 1) writeonly buffer Y { uint y[]; };",
            f"layout(binding = 2, {self.pick(self.layouts)}) buffer R {{ {record} records[]; }};",
            "layout(push_constant) uniform P { int turns; };",
            f"layout(constant_id = 0) const int SPECIAL = {self.random.randint(-99, 99)};",
            f"const {table} TABLE = {self.literal(table)};",
            f"{kept} kept = {self.literal(kept)};",
            "uint id, lane, trace = 0u;",
        )
        special = "(SPECIAL * 3 - 1 + turns)"  # not constant, for glslang converts such constants with invalid SPIR-V
        fixed = {"TABLE": table, special: INT, "id": UINT}
        if self.shares:
            self.emit(f"shared {tile} tile;", "shared uint totals[4];")
            fixed = {"tile": tile, "totals": Array(UINT, 4), **fixed}
        self.variables = [Variable(text, type_, writable=False) for text, type_ in fixed.items()]
        self.variables += [Variable("kept", kept), Variable("records[id]", record)]
        return tile

    def start(self, tile):
        self.emit("id = gl_GlobalInvocationID.x;", "lane = gl_LocalInvocationIndex;")
        if self.shares:
            self.emit(f"tile[lane] = {self.literal(tile.element)};", "if (lane < 4u) totals[lane] = x[lane];")
            self.emit("barrier();")
        for type_ in (INT, UINT, self.any_type(), self.any_type()):
            self.declare(type_)

    def write_outputs(self):
        for at, variable in enumerate([v for v in self.variables if v.writable][: OUTPUT_WORDS - 2]):
            self.emit(f"y[id * {OUTPUT_WORDS}u + {at + 2}u] = {_digest(variable.text, variable.type)};")
        self.emit(f"y[id * {OUTPUT_WORDS}u] = trace + id + turns;")

    def text(self):
        tile = self.header()
        for _ in range(self.pick([1, 2])):
            self.functions.append(self.function(lambda: self.statements(3, 2)))
        self.result, self.calls_left = None, 2
        with self.braces("void main()"):
            self.start(tile)
            self.exchange(tile)
            self.statements(3, 2)
            with self.braces(self.pick(["", "for (int turn = 0; turn < turns; turn++)", "if (turns > 1)"])):
                self.exchange(tile)
                self.statements(2, 1)
            self.invocation(0)
            self.write_outputs()
            self.jumps = ["return"]
            self.statements(2, 1)
            self.emit(f"y[id * {OUTPUT_WORDS}u + 1u] = trace;")
        return "\n".join(self.lines) + "\n"


class EarlyExits(Program):
    """Barriers inside branches, loops, switches and functions, which only some invocations then leave early.

    A stretch is code that a whole group enters. Its `exits` are the jumps that part of the group may take at its end,
    because no barrier lies between there and where they lead. Each maps to the condition under which that is so.
    """

    def __init__(self, seed, features):
        super().__init__(seed, features)
        self.shares = True
        self.tile = self.header()
        self.waiting = []  # the functions with barriers, which only a whole group may call

    def alike(self):
        """An int from 0 to 3 that is the same in all of a group."""
        word = f"int(x[gl_WorkGroupID.x + {self.random.randrange(64)}u] >> 8 & 3u)"
        return self.pick(["turns", "(turns - 1)", "(int(gl_WorkGroupID.x) + 1)", word])

    def leave(self, condition, word):
        result = f" {self.value(self.result, 1)}" if word == "return" and self.result else ""
        self.emit(f"if ({condition}) {word}{result};")

    def stretch(self, depth, exits):
        if self.chance(0.25):
            self.part(max(depth - 1, 0), {})
        if exits and self.chance(0.15):
            self.leave(f"{self.alike()} == 3", self.pick(list(exits)))
        self.part(depth, exits)
        outer, self.jumps = self.jumps, [word for word, condition in exits.items() if condition == "true"]
        for word in self.random.sample(list(exits), min(len(exits), self.pick([1, 1, 2]))):
            some = self.pick([self.fresh_data(BOOL), f"lane >= {self.random.randrange(1, GROUP)}u", "lane % 3u == 0u"])
            self.leave(f"{exits[word]} && {some}", word)
            self.statements(self.pick([0, 0, 1]), 1)
            self.emit(f"y[id * {OUTPUT_WORDS}u + 1u] = trace;")
        self.jumps = outer

    def part(self, depth, exits):
        """One statement with barriers."""
        if depth:
            self.pick([self.group_branch, self.group_branch, self.group_loop, self.group_switch, self.once])(
                depth, exits
            )
        elif self.waiting and self.chance(0.6) and (call := self.call(function := self.waiting.pop(), 1)):
            self.emit(f"trace += uint({call});" if function.result in (INT, UINT, BOOL) else f"{call};")
        else:
            self.exchange(self.tile)

    def group_branch(self, depth, exits):
        with self.braces(f"if ({self.alike()} {self.pick(['> 0', '> 0', '> 1'])})"):
            self.stretch(depth - 1, exits)
        if self.chance(0.3):
            with self.braces("else"):
                self.stretch(0, exits)

    def group_loop(self, depth, exits):
        turn, count = self.name("k"), self.alike()
        # One in four stays to the end: lavapipe loses count of the barriers if a whole vector of lanes breaks out.
        last = f"{turn} == {count} - 1 && lane % 4u != 3u"
        inner = {"continue": "true", "break": last}
        if "return" in exits:
            inner["return"] = f"{exits['return']} && {last}"
        with self.braces(f"for (int {turn} = 0; {turn} < {count}; {turn}++)", variables=[Variable(turn, INT, False)]):
            self.stretch(depth - 1, inner)

    def group_switch(self, depth, exits):
        with self.braces(f"switch ({self.alike()})"):
            with self.braces("case 1: case 2:"):
                self.stretch(depth - 1, {**exits, "break": "true"})
                self.emit("break;")
            with self.braces(self.pick(["case 3:", "default:"])):
                if self.chance(0.4):
                    self.stretch(0, {**exits, "break": "true"})
                self.emit("trace += 7u;")

    def once(self, depth, exits):
        with self.braces("do", "} while (false);"):
            self.emit("if (turns < 0) break;")  # as in `loop`
            self.stretch(depth - 1, {**exits, "break": "true", "continue": "true"})

    def text(self):
        for _ in range(self.pick([0, 1, 2])):
            self.waiting.append(self.function(lambda: self.stretch(self.pick([0, 1]), {"return": "true"})))
        self.result = None
        with self.braces("void main()"):
            self.start(self.tile)
            self.part(self.pick([0, 1, 2]), {})
            self.write_outputs()
            self.stretch(self.pick([0, 1, 2]), {"return": "true"})
        return "\n".join(self.lines) + "\n"
