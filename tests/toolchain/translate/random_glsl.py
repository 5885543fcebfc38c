"""Random GLSL programs that have exactly one right answer.

Nothing in them is undefined: every variable is initialised, indices and shift counts are masked, divisors are neither
0 nor -1, loops are counted, and shared memory changes only between barriers that all invocations reach. Every float is
a whole number of at most 256 in size, so that arithmetic on it is exact whether or not a compiler fuses or reorders it.
"""

import contextlib
import random
from typing import NamedTuple

GROUP = 32
INPUT_WORDS = 256
OUTPUT_WORDS = 16  # for each invocation
RECORD_BYTES = 1024  # more than a record takes in any layout

# For each scalar: the prefix of its vectors, its bits, and the features that a device needs for it.
_SCALARS = {
    "int": ("i", 32, set()),
    "uint": ("u", 32, set()),
    "float": ("", 32, set()),
    "bool": ("b", 1, set()),
    "double": ("d", 64, {"float64"}),
    "int64_t": ("i64", 64, {"int64"}),
    "uint64_t": ("u64", 64, {"int64"}),
    "int16_t": ("i16", 16, {"int16"}),
    "uint16_t": ("u16", 16, {"int16"}),
    "int8_t": ("i8", 8, {"int8"}),
    "uint8_t": ("u8", 8, {"int8"}),
}
_EDGES = [0, 1, 2, 7, 31, 127, 128, 255, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF]


class Number(NamedTuple):
    """A scalar or a vector."""

    scalar: str
    count: int = 1

    def __str__(self):
        return self.scalar if self.count == 1 else f"{_SCALARS[self.scalar][0]}vec{self.count}"

    def of(self, scalar):
        return Number(scalar, self.count)

    @property
    def is_float(self):
        return self.scalar in ("float", "double")

    @property
    def is_integer(self):
        return "int" in self.scalar


class Array(NamedTuple):
    """An array, or the matrix of these columns if it has a name."""

    element: object
    count: int
    name: str = ""

    def __str__(self):
        return self.name or f"{self.element}[{self.count}]"


class Struct(NamedTuple):
    name: str
    members: tuple

    def __str__(self):
        return self.name


class Variable(NamedTuple):
    text: str
    type: object
    writable: bool = True


class Function(NamedTuple):
    name: str
    result: object
    parameters: list  # of a qualifier and a type


INT, UINT, BOOL = Number("int"), Number("uint"), Number("bool")


def _matrix(columns, rows):
    return Array(Number("float", rows), columns, f"mat{columns}x{rows}")


def _parts(type_):
    """The selector and type of each part of a composite."""
    if isinstance(type_, Struct):
        return [(f".m{at}", member) for at, member in enumerate(type_.members)]
    return [(f"[{at}]", type_.element) for at in range(type_.count)]


def _holds(type_, wanted):
    if isinstance(type_, Number):
        return isinstance(wanted, Number) and type_.scalar == wanted.scalar and type_.count >= wanted.count
    return type_ == wanted or any(_holds(part, wanted) for _, part in _parts(type_))


def _tame(text):
    """A whole number of up to 24 bits, brought back within the bounds of every float."""
    return f"(mod({text}, 256.0) - 128.0)"


def _digest(text, type_):
    """A uint that depends on every part of a value, but not on the sign of a zero."""
    if not isinstance(type_, Number):
        terms = [_digest(text + selector, part) for selector, part in _parts(type_)]
    elif type_.count > 1:
        terms = [_digest(f"{text}.{axis}", Number(type_.scalar)) for axis in "xyzw"[: type_.count]]
    elif type_.is_float:
        return f"uint(int({text}))"
    else:
        return f"uint({text} ^ {text} >> 32)" if "64" in type_.scalar else f"uint({text})"
    return "(" + " + ".join(f"{term} * {2 * at * at + 2 * at + 1}u" for at, term in enumerate(terms)) + ")"


class _Expressions:
    def __init__(self, seed, features):
        self.random = random.Random(seed)
        self.shares = seed % 3 != 2  # a compiler for the CPU treats a shader without barriers quite differently
        self.pick = self.random.choice
        extras = [name for name in self.random.sample(list(_SCALARS)[4:], 2) if _SCALARS[name][2] <= features]
        self.scalars = ["int", "int", "uint", "uint", "float", "bool", *extras]
        self.structs = []
        self.variables = []
        self.functions = []
        self.calls_left = 0  # compilers inline every call, so there must be few

    def chance(self, probability):
        return self.random.random() < probability

    def number_type(self, scalars=None):
        return Number(self.pick(scalars or self.scalars), self.pick([1, 1, 1, 2, 3, 4]))

    def any_type(self):
        if self.chance(0.7):
            return self.number_type()
        matrix = _matrix(self.pick([2, 3]), self.pick([2, 3, 4]))
        return self.pick([*self.structs, Array(self.number_type(), self.pick([2, 3, 4])), matrix])

    def index(self, count, depth):
        if depth <= 0 or self.chance(0.4):
            return str(self.random.randrange(count))
        return f"{self.value(UINT, depth - 1)} % {count}u"

    def place(self, wanted, depth, writable=False):
        """A variable or a part of one, or None if none has that type."""
        found = [v for v in self.variables if _holds(v.type, wanted) and (v.writable or not writable)]
        if not found:
            return None
        text, type_, _ = self.pick(found)
        while type_ != wanted and not isinstance(type_, Number):
            selector, part = self.pick([item for item in _parts(type_) if _holds(item[1], wanted)])
            text += selector if isinstance(type_, Struct) else f"[{self.index(type_.count, depth)}]"
            type_ = part
        if type_ == wanted and (not isinstance(type_, Number) or type_.count == 1 or self.chance(0.6)):
            return text
        if wanted.count == 1 and self.chance(0.4):
            return f"{text}[{self.index(type_.count, depth)}]"
        return f"{text}.{''.join(self.random.sample('xyzw'[: type_.count], wanted.count))}"

    def literal(self, type_):
        if not isinstance(type_, Number):
            return f"{type_}({', '.join(self.literal(part) for _, part in _parts(type_))})"
        if type_.count > 1:
            return f"{type_}({', '.join(self.literal(Number(type_.scalar)) for _ in range(type_.count))})"
        if type_.is_integer:
            return f"{type_}({self.pick(_EDGES) if self.chance(0.5) else self.random.getrandbits(32)}u)"
        return f"{type_}({self.random.randint(-256, 256) if type_.is_float else self.pick([0, 1])})"

    def fresh_data(self, type_):
        """A number that differs between invocations."""
        words = [f"x[(id + {self.random.randrange(INPUT_WORDS)}u) % {INPUT_WORDS}u]" for _ in range(type_.count)]
        return self.converted(f"{type_.of('uint')}({', '.join(words)})", type_.of("uint"), type_)

    def converted(self, text, old, new):
        if old.is_float and new.is_integer:
            return f"{new}({old.of('int')}({text}))"
        if old.is_integer and new.is_float:
            return f"{new}(({old.of('int')}({text}) & 511) - 256)"
        return f"{new}({old.of('uint')}({text}) & 4u)" if old.is_integer and new.scalar == "bool" else f"{new}({text})"

    def call(self, function, depth):
        self.calls_left -= 1
        arguments = [
            self.value(type_, depth - 1) if qualifier == "in" else self.place(type_, depth - 1, writable=True)
            for qualifier, type_ in function.parameters
        ]
        return None if None in arguments else f"{function.name}({', '.join(arguments)})"

    def value(self, type_, depth):
        """An expression that binds as tightly as a call."""
        return (depth > 0 and self.chance(0.85) and self.computed(type_, depth)) or self.leaf(type_, depth)

    def leaf(self, type_, depth):
        if self.chance(0.85) and (place := self.place(type_, depth)):
            return place
        if not isinstance(type_, Number):
            return f"{type_}({', '.join(self.value(part, depth - 1) for _, part in _parts(type_))})"
        return self.fresh_data(type_) if self.chance(0.5) else self.literal(type_)

    def computed(self, type_, depth):
        callable_ = [function for function in self.functions if function.result == type_]
        if callable_ and self.calls_left > 0 and self.chance(0.4):
            return self.call(self.pick(callable_), depth)
        if self.chance(0.08) and isinstance(type_, Number):  # between composites, glslang may write invalid SPIR-V
            return self.filled("({0} ? {1} : {2})", [BOOL, type_, type_], depth)
        if self.chance(0.05) and (place := self.place(type_, depth - 1, writable=True)):
            if isinstance(type_, Number) and type_.is_integer:
                return self.pick([f"({place}++)", f"(--{place})"])
            return f"({place} = {self.value(type_, depth - 1)})"
        if isinstance(type_, Array) and type_.name:
            return self.filled(*self.pick(self.matrix_forms(type_)), depth)
        if not isinstance(type_, Number):
            return None
        if self.chance(0.15):
            other = type_.of(self.pick(self.scalars))
            return self.converted(self.value(other, depth - 1), other, type_)
        if self.chance(0.15):
            return self.filled(*self.pick(self.vector_forms(type_)), depth)
        forms = self.integer_forms if type_.is_integer else self.float_forms if type_.is_float else self.bool_forms
        return self.filled(*self.pick(forms(type_)), depth)

    def filled(self, form, types, depth):
        return form.format(*(self.value(type_, depth - 1) for type_ in types))

    def vector_forms(self, t):
        source = Number(t.scalar, self.pick([2, 3, 4]))
        forms = [
            ("{0}." + "".join(self.random.choices("xyzw"[: source.count], k=t.count)), [source]),
            ("mix({0}, {1}, {2})", [t, t, t.of("bool")]),
        ]
        if t.count == 1:
            return [*forms, (f"{{0}}[{{1}} % {source.count}u]", [source, UINT])]
        return [*forms, (f"{t}({{0}}, {{1}})", [Number(t.scalar, t.count - 1), Number(t.scalar)])]

    def integer_forms(self, t):
        bits, one = _SCALARS[t.scalar][1], Number(t.scalar)
        divisor, last = f"(({{1}} & {t}(63)) + {t}(2))", f"{t}({bits - 1})"
        forms = [(f"({{0}} {sign} {{1}})", [t, self.pick([t, one])]) for sign in "++--**&|^^"]
        forms += [(f"({{0}} {sign} ({{1}} & {last}))", [t, t]) for sign in ("<<", ">>", ">>")]
        forms += [(form, [t]) for form in ("(-{0})", "(~{0})", f"({{0}} / {t}(7))", f"({{0}} >> {bits - 3})")]
        forms += [(form, [t, t]) for form in ("min({0}, {1})", "max({0}, {1})", f"({{0}} / {divisor})")]
        forms += [(f"clamp({{0}}, {{1}} & {t}(15), {t}(100))", [t, t])]
        if t.scalar[0] == "i":  # Vulkan leaves % undefined for negative operands
            forms += [(f"(({{0}} & {t}(127)) % {divisor})", [t, t]), (f"({{0}} / -{divisor})", [t, t])]
            forms += [("abs({0} >> 1)", [t]), ("sign({0})", [t])]
        else:
            forms += [(f"({{0}} % {divisor})", [t, t])]
        if bits == 32:
            field = "{1} & 15, ({2} & 15) + ({3} & 1)"
            forms += [(f"{t}({name}({{0}}))", [t]) for name in ("bitCount", "findLSB", "findMSB", "bitfieldReverse")]
            forms += [(f"bitfieldExtract({{0}}, {field})", [t, INT, INT, INT])]
            forms += [(f"bitfieldInsert({{0}}, {{4}}, {field})", [t, INT, INT, INT, t])]
        if t == UINT:
            forms += [("packHalf2x16(abs({0}) + 1.0)", [Number("float", 2)])]
        return forms

    def float_forms(self, t):
        one, vector = Number(t.scalar), Number(t.scalar, self.pick([2, 3, 4]))
        forms = [(_tame(f"{{0}} {sign} {{1}}"), [t, self.pick([t, one])]) for sign in "+-*"]
        forms += [(f"{name}({{0}} * 0.25)", [t]) for name in ("floor", "ceil", "trunc")]
        no_ties = " + 0.125" * (t.scalar == "double")  # which lavapipe rounds towards zero
        forms += [(f"roundEven({{0}} * 0.25{no_ties})", [t])]
        forms += [(form, [t]) for form in ("(-{0})", "abs({0})", "sign({0})", "(fract({0} * 0.125) * 8.0)")]
        forms += [(f"{name}({{0}}, {{1}})", [t, t]) for name in ("min", "max", "step")]
        forms += [("mod({0}, -16.0)", [t]), ("clamp({0}, -abs({1}), abs({2}))", [t, t, t])]
        forms += [(_tame(form), [t, t, t]) for form in ("fma({0}, {1}, {2})", "{0} * {1} - {2}")]
        if t.count == 1:
            forms += [(_tame("dot({0}, {1})"), [vector, vector])] * 2
        if t.count == 3:
            forms += [(_tame("cross({0}, {1})"), [t, t])] * 2
        if t.count == 1 and t.scalar == "float":
            forms += [(_tame("determinant({0})"), [_matrix(2, 2)])]
        elif t.scalar == "float":
            forms += [(_tame("{0} * {1}"), [_matrix(vector.count, t.count), vector])] * 2
            forms += [(_tame("{0} * {1}"), [vector, _matrix(t.count, vector.count)])] * 2
        return forms

    def matrix_forms(self, t):
        return [
            ("transpose({0})", [_matrix(t.element.count, t.count)]),
            ("outerProduct(mod({0}, 16.0), mod({1}, 16.0))", [t.element, Number("float", t.count)]),
            ("({0} * sign({1}))", [t, Number("float")]),
            ("(-{0})", [t]),
        ]

    def bool_forms(self, t):
        other = t.of(self.pick([scalar for scalar in self.scalars if scalar != "bool"]))
        if t.count > 1:
            names = ("lessThan", "lessThanEqual", "greaterThan", "greaterThanEqual", "equal", "notEqual")
            return [("not({0})", [t]), *((f"{name}({{0}}, {{1}})", [other, other]) for name in names)]
        forms = [(f"({{0}} {sign} {{1}})", [other, other]) for sign in ("<", "<=", ">", ">=", "<", ">", "!=")]
        forms += [(f"({{0}} {sign} {{1}})", [t, t]) for sign in ("&&", "||", "^^", "&&", "||")]
        forms += [(f"{name}({{0}})", [Number("bool", self.pick([2, 3, 4]))]) for name in ("any", "all")]
        return [*forms, ("(!{0})", [t]), ("({0} == {1})", [self.any_type()] * 2)]


class _Program(_Expressions):
    def __init__(self, seed, features):
        super().__init__(seed, features)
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
            type_ = self.pick(_parts(type_))[1]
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

    def function(self):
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
            self.statements(3, 2)
            if self.result:
                self.emit(f"return {self.value(self.result, 2)};")
        self.functions.append(function)

    def struct(self, members):
        struct = Struct(self.name("S"), tuple(members))
        self.emit(f"struct {struct} {{ {' '.join(f'{type_} m{at};' for at, type_ in enumerate(members))} }};")
        self.structs.append(struct)
        return struct

    def header(self):
        """Declare all that is global, and give the type of the shared tile."""
        self.emit("#version 450")
        for name in ("control_flow_attributes", "scalar_block_layout", "shader_explicit_arithmetic_types"):
            self.emit(f"#extension GL_EXT_{name} : require")
        self.struct([self.any_type() for _ in range(2)])
        stored = [scalar for scalar in self.scalars if "int" in scalar and _SCALARS[scalar][1] >= 32]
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

    def text(self):
        tile = self.header()
        for _ in range(self.pick([1, 2])):
            self.function()
        self.result, self.calls_left = None, 2
        with self.braces("void main()"):
            self.emit("id = gl_GlobalInvocationID.x;", "lane = gl_LocalInvocationIndex;")
            if self.shares:
                self.emit(f"tile[lane] = {self.literal(tile.element)};", "if (lane < 4u) totals[lane] = x[lane];")
                self.emit("barrier();")
            for type_ in (INT, UINT, self.any_type(), self.any_type()):
                self.declare(type_)
            self.exchange(tile)
            self.statements(3, 2)
            with self.braces(self.pick(["", "for (int turn = 0; turn < turns; turn++)", "if (turns > 1)"])):
                self.exchange(tile)
                self.statements(2, 1)
            self.invocation(0)
            for at, variable in enumerate([v for v in self.variables if v.writable][: OUTPUT_WORDS - 2]):
                self.emit(f"y[id * {OUTPUT_WORDS}u + {at + 2}u] = {_digest(variable.text, variable.type)};")
            self.emit(f"y[id * {OUTPUT_WORDS}u] = trace + id + turns;")
            self.jumps = ["return"]
            self.statements(2, 1)
            self.emit(f"y[id * {OUTPUT_WORDS}u + 1u] = trace;")
        return "\n".join(self.lines) + "\n"


def program(seed, features):
    """GLSL with the buffers `x`, `y` and `records` and the constant `turns`, which needs no other features."""
    return _Program(seed, features).text()
