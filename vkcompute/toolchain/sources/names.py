"""Naming the resources of HLSL or Slang as their source does."""

from collections import Counter
from collections.abc import Sequence

from vkcompute.toolchain.binary import Instruction, decode_string, encode_string
from vkcompute.toolchain.language import names_in_source
from vkcompute.toolchain.opcodes import Op, Storage

_OF_RESOURCES = (Storage.UniformConstant, Storage.Uniform, Storage.StorageBuffer)


def with_names_of_the_source(code: Sequence[Instruction]) -> list[Instruction]:
    """Each resource gets the best of its names that no other could have."""
    resources = {words[1] for op, words in code if op == Op.Variable and words[2] in _OF_RESOURCES}
    names = {words[0]: decode_string(words[1:]) for op, words in code if op == Op.Name and words[0] in resources}
    options = {name: names_in_source(name, names.values()) for name in names.values()}
    claims = Counter(option for each in options.values() for option in each)
    best = {name: next((option for option in each if claims[option] == 1), name) for name, each in options.items()}
    renamed = {id_: (id_, *encode_string(best[name])) for id_, name in names.items()}
    return [Instruction(op, renamed.get(words[0], words) if op == Op.Name else words) for op, words in code]
