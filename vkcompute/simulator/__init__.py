"""A simulator of SPIR-V in NumPy, which runs a launch as any device might, and tells what Vulkan leaves undefined.

Thousands of invocations run at once, each in one *lane* of NumPy arrays, under a mask of those that take the present
branch. A value that Vulkan does not pin down carries a *doubt*, which is a fault only if it reaches an output, an index
or a branch. Every access to memory is tested against its bounds, and against earlier ones for a race.
"""

from vkcompute.simulator.faults import Fault
from vkcompute.simulator.launch import Address, HostLaunch, Subgroups
from vkcompute.simulator.preparation import uses_subgroups
from vkcompute.simulator.run import Budget, Outcome, simulate

__all__ = ["Address", "Budget", "Fault", "HostLaunch", "Outcome", "Subgroups", "simulate", "uses_subgroups"]
