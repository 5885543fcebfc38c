"""Simulating a few lines of GLSL."""

import functools

import numpy as np

import vkcompute as vkc
from vkcompute import simulator
from vkcompute.check._simulated import launch_of
from vkcompute.check._trial import Trial
from vkcompute.toolchain.glslang import compile_glsl

EXTENSIONS = [
    *(
        f"GL_KHR_shader_subgroup_{each}"
        for each in ("arithmetic", "ballot", "clustered", "shuffle", "shuffle_relative")
    ),
    *("GL_KHR_memory_scope_semantics", "GL_EXT_shader_explicit_arithmetic_types", "GL_EXT_buffer_reference"),
    "GL_EXT_shader_subgroup_extended_types_float16",
]
WHOLE = simulator.Budget(np.inf, np.inf)


@functools.cache
def shader_of(head, body, group=64):
    """The body's lines are numbered from 1. In it, `i` is the global id along x, and `l` the local one."""
    extensions = "".join(f"#extension {each} : require\n" for each in EXTENSIONS)
    text = f"#version 450\n{extensions}layout(local_size_x = {group}) in;\n{head}\n"
    text += f"void main() {{ uint i = gl_GlobalInvocationID.x, l = gl_LocalInvocationID.x;\n#line 1\n{body}\n}}"
    return vkc.Shader(compile_glsl(text, "tested", lines=True), "tested")


def outcome_of(shader, invocations, arguments, lanes=32, budget=WHOLE):
    launch = launch_of(Trial(shader, invocations, arguments))
    return simulator.simulate(launch, simulator.Subgroups(lanes, lanes), budget)


def faults_of(head, body, invocations=64, lanes=32, **arguments):
    outcome = outcome_of(shader_of(head, body), invocations, arguments, lanes)
    assert not outcome.unfinished
    return outcome.faults
