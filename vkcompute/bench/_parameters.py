"""Holding the names that are to be tuned against the shader, and finding their defaults."""

import contextlib
from collections.abc import Mapping, Sequence

from vkcompute.base import wording
from vkcompute.base.arguments import whole_number
from vkcompute.bench._recipe import GROUP_AXES, Recipe, constants_of
from vkcompute.bench._space import Space, Values
from vkcompute.errors import ArgumentError, ShaderError
from vkcompute.operations.tuned import Value
from vkcompute.runtime.parameters import Signature
from vkcompute.toolchain.packing import convert
from vkcompute.toolchain.shader import Shader, check_runnable


def starting_values(recipe: Recipe, space: Space) -> Values:
    """None, or those of the first candidate, if the shader cannot run without some: for want of a macro, say."""
    try:
        plain = recipe.shader({})
    except ShaderError as error:
        with contextlib.suppress(ShaderError):
            recipe.shader(space.combinations[0])
            return space.combinations[0]
        raise error from None
    try:
        check_runnable(plain)
    except ShaderError:
        with contextlib.suppress(ShaderError, ArgumentError):
            check_runnable(recipe.shader(space.combinations[0]))
            return space.combinations[0]
    return {}


def check_names(recipe: Recipe, shader: Shader, choices: Mapping[str, Sequence[Value]]) -> None:
    """Refuse what would change nothing, or could never be compiled."""
    constants, owners = constants_of(shader), dict[int, str]()
    for name, values in choices.items():
        what = f"{recipe.name}: {name}"
        if name in constants:
            if (other := owners.setdefault(constants[name].id, name)) != name:
                raise ArgumentError(f"{recipe.name}: {other} and {name} are one constant; give values for one of them")
            for value in values:
                convert(value, constants[name].dtype, (), what)
        elif name in GROUP_AXES:
            recipe.with_group({name: 1})
            for value in values:
                whole_number(value, 0, 1 << 31, what)
        elif name in Signature(shader).positions:
            raise ArgumentError(f"{what} is an argument; to tune it, make it a specialization constant or a macro")
        elif not _is_macro(recipe, name, values):
            kinds = "specialization constant or macro" if recipe.has_source else "specialization constant"
            hint = "" if recipe.has_source else "; to tune a macro, give the path of the source"
            raise ArgumentError(
                f"{recipe.name}: no {kinds} {name!r}; {wording.choices(name, [*constants, *GROUP_AXES])}{hint}"
            )


def _is_macro(recipe: Recipe, name: str, values: Sequence[Value]) -> bool:
    if not (recipe.has_source and name.isidentifier()):
        return False
    if recipe.mentions(name):
        return True
    try:  # an included file may use it
        return any(recipe.compiled({name: value}, {}).spirv != recipe.compiled({}, {}).spirv for value in values)
    except ShaderError:
        return True


def defaults_of(recipe: Recipe, shader: Shader, names: Sequence[str]) -> Values:
    """Without any macro whose default the source does not plainly state."""
    known: dict[str, Value] = dict(zip(GROUP_AXES, shader.group_size, strict=True))
    known |= {name: constant.default for name, constant in constants_of(shader).items()}
    found = {name: known[name] if name in known else recipe.macro_default(name) for name in names}
    return {name: value for name, value in found.items() if value is not None}
