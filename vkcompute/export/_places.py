"""Where a shader's resources are bound in OpenGL, HLSL and Metal.

These number blocks, textures and samplers apart, and give each element of an array of bindings a number of its own.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from vkcompute.export import _rewrite
from vkcompute.export.describe import Json, slot_names
from vkcompute.toolchain.interface import Block, Bound, Buffer, TextureBinding
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import Storage
from vkcompute.toolchain.shader import Shader, interface_of, module_of
from vkcompute.toolchain.translate.values import stem

# The binding and the name of each declaration in a text, by "block", "image", "texture" and "sampler".
Found = dict[str, list[tuple[str, str]]]

_PAIR, _NO_SAMPLER = "SPIRV_Cross_Combined", "SPIRV_Cross_DummySampler"


class Places:
    """`images` says how the language numbers storage images. Only OpenGL, which has no samplers apart, does so "apart".

    A texture that comes with a sampler has one number for both, so those textures come first.
    """

    def __init__(self, shader: Shader, images: Literal["apart", "with blocks", "with textures"]) -> None:
        self._module, self._bound = module_of(shader), interface_of(shader).bound
        self._kinds = list(map(_kind, self._bound))
        self._names = [stem(name, "buffer") for name in slot_names(shader)]
        self._bindings: dict[int, int] = {}  # by slot
        self._are_paired = images == "apart"
        counters = {"storage": "block", "uniform": "block", "sampled": "texture", "texel_buffer": "texture"}
        counters["image"] = {"apart": "image", "with blocks": "block", "with textures": "texture"}[images]
        counters["texture"] = "unit of a pair" if self._are_paired else "texture"
        taken = Counter[str]()
        for kind in ("storage", "uniform", "sampled", "texel_buffer", "texture", "image", "sampler"):
            for slot in self._slots(kind):
                counter, count = counters.get(kind, kind), self._bound[slot].count or 1
                self._bindings[slot] = taken[counter]
                taken[counter] += count
                taken["sampler"] += count * (kind == "sampled")
        self.push_binding, self.first_free_unit = taken["block"], taken["texture"]

    def spirv(self) -> bytes:
        """The module with these bindings, with its push constants in a block, and with no constant left to set."""
        by_variable = {id_: self._bindings[slot] for slot, each in enumerate(self._bound) for id_ in each.variables}
        module = Module(_rewrite.renamed(self._module, self._new_names()))
        module = Module(_rewrite.frozen(Module(_rewrite.rebound(module, by_variable))))
        return _rewrite.without_push(module, self.push_binding)

    def possible_pairs(self) -> Iterator[tuple[int, int | None, str, int]]:
        """The slots of a texture and of a sampler, or of none; SPIRV-Cross's name for both; and how many textures."""
        for texture in self._slots("texture"):
            for sampler in (*self._slots("sampler"), None):
                name = self._unique_name(texture) + (_NO_SAMPLER if sampler is None else self._unique_name(sampler))
                yield texture, sampler, _PAIR + name, self._bound[texture].count or 1

    def described(self, found: Found) -> Json:
        """What the code never uses may have been left out, and then has no name."""
        names = {kind: {int(number): name for number, name in reversed(each)} for kind, each in found.items()}
        slots = []
        for slot, kind in enumerate(self._kinds):
            binding = None if self._are_paired and kind in ("texture", "sampler") else self._bindings[slot]
            among = {"storage": "block", "uniform": "block", "sampled": "texture", "texel_buffer": "texture"}
            name = None if binding is None else names[among.get(kind, kind)].get(binding)
            slots.append({"name": name, "kind": kind.replace("texel_buffer", "texture"), "binding": binding})
        push = None
        if storage := _rewrite.push_storage(self._module):
            kind = "uniform" if storage == Storage.Uniform else "storage"
            push = {"name": names["block"].get(self.push_binding), "kind": kind, "binding": self.push_binding}
        return {"slots": slots, "push_constants": push}

    def _slots(self, kind: str) -> list[int]:
        return [slot for slot, each in enumerate(self._kinds) if each == kind]

    def _unique_name(self, slot: int) -> str:
        return f"{self._names[slot]}_slot{slot}"

    def _new_names(self) -> dict[int, str]:
        """For a block that has no instance name, in place of a number, and for what is to be found again in a pair."""
        module, names = self._module, {}
        for slot, (each, kind) in enumerate(zip(self._bound, self._kinds, strict=True)):
            for id_ in each.variables:
                if self._are_paired and kind in ("texture", "sampler"):
                    names[id_] = self._unique_name(slot)
                elif module.names.get(id_) == "":
                    names[id_] = f"{self._names[slot]}_block"
        pushes = (id_ for id_, each in module.variables.items() if each.storage == Storage.PushConstant)
        return names | {id_: "push_block" for id_ in pushes if module.names.get(id_) == ""}


def _kind(binding: Bound) -> str:
    if isinstance(binding, Buffer | Block):
        return "storage" if isinstance(binding, Buffer) else "uniform"
    if not isinstance(binding, TextureBinding):
        return "sampler"
    if binding.usage == "storage":
        return "image"
    return "texel_buffer" if binding.kind == "buffer" else binding.usage
