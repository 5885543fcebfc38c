"""Judging the sizes that specialization constants give, once their values are final."""

from vkcompute.errors import ShaderError
from vkcompute.toolchain import layout
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Op, Storage
from vkcompute.toolchain.signatures import WITH_RESULT
from vkcompute.toolchain.types import ArrayType, Opaque, Pointer, Struct, Type, count_of, nested, part_of


def check_sizes(module: Module) -> None:
    """Refuse a module whose constants leave its group or an array empty, or an array too short for its code."""
    if min(module.group_size) < 1:
        raise ShaderError(f"the group size is {module.group_size}, expected at least 1 on each axis")
    if fault := array_fault(module):
        raise ShaderError(fault)


def array_fault(module: Module) -> str | None:
    """What is wrong with the length of one of the module's arrays, if anything."""
    arrays = [type_ for type_ in module.types.values() if isinstance(type_, ArrayType) and type_.is_specializable]
    if any(array.count == 0 for array in arrays):
        return _empty_array(module)
    return _short_array(module) if arrays else None


def private_bytes(module: Module) -> int:
    """The size of all the variables that each invocation has for itself."""
    variables = (words for op, words in module.instructions if op == Op.Variable)
    pointers = [module.types[words[0]] for words in variables if words[2] in (Storage.Function, Storage.Private)]
    held = [pointer.target for pointer in pointers if isinstance(pointer, Pointer)]
    return sum(layout.natural_size(each) for each in held if not any(isinstance(part, Opaque) for part in nested(each)))


def _empty_array(module: Module) -> str:
    for op, words in module.instructions:
        pointer = module.types[words[0]] if op == Op.Variable else None
        parts = nested(pointer.target) if isinstance(pointer, Pointer) else ()
        if any(isinstance(part, ArrayType) and part.count == 0 for part in parts):
            return f"an array in {module.names.get(words[1]) or 'a block'} has 0 elements, expected at least 1"
    return "an array has 0 elements, expected at least 1"


def _short_array(module: Module) -> str | None:
    """An index that is a literal must be in range, or a driver may crash."""
    wholes = {id_: type_ for id_, type_ in module.types.items() if isinstance(type_, ArrayType | Struct)}
    for function in module.functions.values():
        values: dict[int, Type] = dict(function.parameters)
        for op, words in function.body:
            if op not in WITH_RESULT:
                continue
            if words[0] in wholes:
                values[words[1]] = wholes[words[0]]
            if op in (Op.CompositeExtract, Op.CompositeInsert):
                whole, *path = words[2 if op == Op.CompositeExtract else 3 :]
                type_ = module.constants[whole][0] if whole in module.constants else values.get(whole)
                for index in path if type_ else ():
                    if isinstance(type_, ArrayType) and index >= count_of(type_):
                        return f"takes element {index} of an array of {type_.count}"
                    type_ = type_ and part_of(type_, index)
    return None
