"""Random GLSL expressions of a given type, within the rules that `random_glsl` states."""

import random

from toolchain.translate.random_types import (
    BOOL,
    INT,
    SCALARS,
    UINT,
    Array,
    Number,
    Struct,
    holds,
    matrix_of,
    parts,
)

INPUT_WORDS = 256
_EDGES = [0, 1, 2, 7, 31, 127, 128, 255, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF]


def _tame(text):
    """A whole number of up to 24 bits, brought back within the bounds of every float."""
    return f"(mod({text}, 256.0) - 128.0)"


class Expressions:
    def __init__(self, seed, features):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        extras = [name for name in self.random.sample(list(SCALARS)[4:], 2) if SCALARS[name][2] <= features]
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
        matrix = matrix_of(self.pick([2, 3]), self.pick([2, 3, 4]))
        return self.pick([*self.structs, Array(self.number_type(), self.pick([2, 3, 4])), matrix])

    def index(self, count, depth):
        if depth <= 0 or self.chance(0.4):
            return str(self.random.randrange(count))
        return f"{self.value(UINT, depth - 1)} % {count}u"

    def place(self, wanted, depth, writable=False):
        """A variable or a part of one, or None if none has that type."""
        found = [v for v in self.variables if holds(v.type, wanted) and (v.writable or not writable)]
        if not found:
            return None
        text, type_, _ = self.pick(found)
        while type_ != wanted and not isinstance(type_, Number):
            selector, part = self.pick([item for item in parts(type_) if holds(item[1], wanted)])
            text += selector if isinstance(type_, Struct) else f"[{self.index(type_.count, depth)}]"
            type_ = part
        if type_ == wanted and (not isinstance(type_, Number) or type_.count == 1 or self.chance(0.6)):
            return text
        if wanted.count == 1 and self.chance(0.4):
            return f"{text}[{self.index(type_.count, depth)}]"
        return f"{text}.{''.join(self.random.sample('xyzw'[: type_.count], wanted.count))}"

    def literal(self, type_):
        if not isinstance(type_, Number):
            return f"{type_}({', '.join(self.literal(part) for _, part in parts(type_))})"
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
            return f"{type_}({', '.join(self.value(part, depth - 1) for _, part in parts(type_))})"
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
        bits, one = SCALARS[t.scalar][1], Number(t.scalar)
        divisor, last = f"(({{1}} & {t}(63)) + {t}(2))", f"{t}({bits - 1})"
        forms = [(f"({{0}} {sign} {{1}})", [t, self.pick([t, one])]) for sign in "++--**&|^^"]
        forms += [(f"({{0}} {sign} ({{1}} & {last}))", [t, t]) for sign in ("<<", ">>", ">>")]
        # spirv-opt 2023.1 turns the unsigned -(x / 7u) into x / -7u, so a quotient is never negated as it is.
        negated = "(-{0})" if t.scalar[0] == "i" else f"(-({{0}} ^ {t}(1)))"
        forms += [(form, [t]) for form in (negated, "(~{0})", f"({{0}} / {t}(7))", f"({{0}} >> {bits - 3})")]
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
            forms += [(_tame("determinant({0})"), [matrix_of(2, 2)])]
        elif t.scalar == "float":
            forms += [(_tame("{0} * {1}"), [matrix_of(vector.count, t.count), vector])] * 2
            forms += [(_tame("{0} * {1}"), [vector, matrix_of(t.count, vector.count)])] * 2
        return forms

    def matrix_forms(self, t):
        return [
            ("transpose({0})", [matrix_of(t.element.count, t.count)]),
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
