"""A rewrite for an API without indirect launches: a fixed number of groups takes the wanted ones in turn."""

from vkcompute.toolchain.binary import Instruction
from vkcompute.toolchain.module import Module
from vkcompute.toolchain.opcodes import BuiltIn, Decoration, LoopControl, Op, Storage
from vkcompute.toolchain.rewrite import LAUNCH_FIELDS, IdAdjuster


def looping_over_groups(module: Module) -> bytes:
    """The module with a last buffer that holds three counts of groups. Launch it with any number of groups along x."""
    return _Looper(module).spirv()


class _Looper(IdAdjuster):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._fields = {builtin: self.variable(Storage.Private, self.uvec4) for builtin in LAUNCH_FIELDS}
        members = [(f"vkc groups {axis}", self.uint, 4 * at) for at, axis in enumerate("xyz")]
        self._counts, self._to_count = self.buffer(members, binding=4)  # after a debugged shader's log
        self._zero = self.constant(0)

    def field(self, builtin: int) -> int:
        return self._fields[builtin]

    def copy(self, instruction: Instruction) -> None:
        self.copy_adjusted(instruction)

    def spirv(self) -> bytes:
        """for (number = own group; number < all the groups; number += the real groups) run that group."""
        uint = self.uint
        with self.new_entry() as old_entry:
            pointers = [self.value(Op.AccessChain, self._to_count, self._counts, self.constant(at)) for at in range(3)]
            x, y, z = (self.value(Op.Load, uint, pointer) for pointer in pointers)
            self._set(BuiltIn.NumWorkgroups, x, y, z)
            total = self.value(Op.IMul, uint, self.value(Op.IMul, uint, x, y), z)
            own, step = self._real_x(BuiltIn.WorkgroupId), self._real_x(BuiltIn.NumWorkgroups)
            test, body, again, end, following = (self.new_id() for _ in range(5))
            before, head = self.begin_block(), self.begin_block()
            number = self.value(Op.Phi, uint, own, before, following, again)
            self.emit(Op.LoopMerge, end, again, LoopControl.DontUnroll)
            self.emit(Op.Branch, test)
            self.emit(Op.Label, test)
            self.emit(Op.BranchConditional, self.value(Op.ULessThan, self.bool_, number, total), body, end)
            self.emit(Op.Label, body)
            self._begin_group(number, own, x, y)
            self.value(Op.FunctionCall, *old_entry)
            self.emit(Op.Branch, again)
            self.emit(Op.Label, again)
            self.emit(Op.IAdd, uint, following, number, step)
            self.emit(Op.Branch, head)
            self.emit(Op.Label, end)
        return self.finish()

    def _real_x(self, builtin: BuiltIn) -> int:
        module = self.module
        declared = [
            words[:2] for op, words in module.instructions if op == Op.Variable and module.builtin(words[1]) == builtin
        ]
        if declared:
            type_, variable = module.type_operands[declared[0][0]][1], declared[0][1]
            self.variables[variable] = Storage.Input
        else:
            type_, variable = self.uvec3, self.variable(Storage.Input, self.uvec3)
            self.decorate(variable, Decoration.BuiltIn, builtin)
        ids = self.value(Op.Load, type_, variable)
        return self.value(
            Op.CompositeExtract, self.uint, ids if type_ == self.uvec3 else self.value(Op.Bitcast, self.uvec3, ids), 0
        )

    def _begin_group(self, number: int, own: int, columns: int, rows: int) -> None:
        uint, variables = self.uint, self.module.variables.values()
        if any(each.storage == Storage.Workgroup for each in variables):
            with self.if_(self.value(Op.INotEqual, self.bool_, number, own)):
                self.barrier()  # the group before may still be using the shared memory
        for each in variables:
            if each.storage == Storage.Private and each.initializer:
                self.emit(Op.Store, each.id, each.initializer)
        row = self.value(Op.UDiv, uint, number, columns)
        x = self.value(Op.ISub, uint, self.value(Op.UMod, uint, number, columns), own)
        offsets = x, self.value(Op.UMod, uint, row, rows), self.value(Op.UDiv, uint, row, rows)
        self._set(BuiltIn.WorkgroupId, *offsets)
        sizes = map(self.constant, self.module.group_size)
        self._set(
            BuiltIn.GlobalInvocationId, *(self.value(Op.IMul, uint, *pair) for pair in zip(offsets, sizes, strict=True))
        )

    def _set(self, builtin: BuiltIn, *xyz: int) -> None:
        self.emit(Op.Store, self._fields[builtin], self.value(Op.CompositeConstruct, self.uvec4, *xyz, self._zero))
