"""Replaying a bundle from its files: by the example programs, and by small hosts for its OpenCL C and CUDA C."""

import json
import math
import os
import subprocess

import numpy as np

VALIDATING = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def assert_keeps_fields(old, new):
    """A new manifest may only add fields to a stored one."""
    if isinstance(old, dict):
        for key in old.keys() - {"generator", "files"}:
            assert_keeps_fields(old[key], new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_keeps_fields(*pair)
    else:
        assert old == new


def shaped(data, place):
    """A texture of several levels comes as its packed bytes."""
    if place.get("levels", 1) > 1:
        return np.frombuffer(bytes(data), np.uint8)
    return np.frombuffer(bytes(data), place["dtype"]).reshape(place["shape"])


def by_program(program, scratch, folder, /, **inputs):
    outputs = manifest_of(folder)["outputs"]
    for name, data in inputs.items():
        data.tofile(scratch / f"{name}.in")
    files = [f"{name}={scratch}/{name}.in" for name in inputs] + [f"{name}={scratch}/{name}.out" for name in outputs]
    done = subprocess.run([program, folder, *files], capture_output=True, text=True, env=os.environ | VALIDATING)
    assert done.returncode == 0 and "Validation Error" not in done.stdout + done.stderr, done.stdout + done.stderr
    return {name: shaped((scratch / f"{name}.out").read_bytes(), place) for name, place in outputs.items()}


def _level_sizes(texture, level):
    sizes = {axis: max(1, texture[axis] >> level) for axis in ("width", "height", "depth")}
    return sizes if texture["kind"] == "3d" else sizes | {"depth": texture["depth"]}


def _level_offset(texture, level):
    before = (texture["texel_bytes"] * math.prod(_level_sizes(texture, at).values()) for at in range(level))
    return sum(nbytes + -nbytes % 16 for nbytes in before)


class _Replay:
    """A host for CUDA C or OpenCL C that knows only the manifest. Each texture is one more buffer, of packed texels.

    The memory stays on the host between the launches. `api` has a copy of each buffer, which a launch may use.
    """

    def __init__(self, folder, target, api):
        self.folder, self.target, self.api, self.manifest = folder, target, api, manifest_of(folder)
        stored = self.manifest["buffers"] + self.manifest.get("textures", [])
        self.memory = [
            np.fromfile(folder / each["data"], np.uint8) if each["data"] else np.zeros(each["bytes"], np.uint8)
            for each in stored
        ]
        self.buffers = [api.allocate(data.nbytes) for data in self.memory]
        for data, each in zip(self.memory, stored, strict=True):
            self.relocate(data, each)

    def relocate(self, data, holder):
        for group in holder.get("addresses", []):
            start = np.uint64(self.api.address(self.buffers[group["buffer"]]))
            for offset in group["offsets"]:
                data[offset : offset + 8].view(np.uint64)[0] += start

    def span(self, place):
        if "texture" not in place:
            return place
        texture, last = self.manifest["textures"][place["texture"]], place["level"] + place["levels"] - 1
        start = _level_offset(texture, place["level"])
        end = _level_offset(texture, last) + texture["texel_bytes"] * math.prod(_level_sizes(texture, last).values())
        return {"buffer": len(self.manifest["buffers"]) + place["texture"], "offset": start, "bytes": end - start}

    def bytes_of(self, place):
        span = self.span(place)
        return self.memory[span["buffer"]][span["offset"] : span["offset"] + span["bytes"]]

    def table_word(self, table, holds, bound):
        if holds == "sampler":
            sampler, bits = self.manifest["samplers"][bound["sampler"]], table["sampler_bits"]
            word = sum(bits[option].get(sampler[option], 0) for option in ("filter", "mip_filter", "border", "compare"))
            return word + sum(axis[mode] for axis, mode in zip(bits["address"], sampler["address"], strict=True))
        if "texture" in bound:
            texture = self.manifest["textures"][bound["texture"]]
            facts = _level_sizes(texture, bound["level"]) | {"levels": bound["levels"]}
        else:
            texture, facts = bound, {"width": bound["bytes"] // bound["texel_bytes"]}
        return table["formats"][texture["format"]] if holds == "format" else facts.get(holds, 1)

    def argument(self, parameter, step):
        def bound(where):
            to_slot = step["bindings"][where["slot"]]
            return to_slot[where["element"]] if "element" in where else to_slot

        if parameter["kind"] in ("buffer", "texels"):
            span = self.span(bound(parameter))
            return self.api.pointer(self.buffers[span["buffer"]], span["offset"])
        if parameter["kind"] in ("offset", "size"):
            return np.uint64(self.span(bound(parameter))[parameter["kind"].replace("size", "bytes")])
        if parameter["kind"] == "texture_table":
            words = [self.table_word(parameter, word["holds"], bound(word)) for word in parameter["words"]]
            data = np.array(words, np.uint32).view(np.uint8)
        else:
            self.relocate(data := np.array(step["push_constants"], np.uint32).view(np.uint8), step)
        return np.frombuffer(data.tobytes().ljust(parameter["bytes"], b"\0"), (np.void, parameter["bytes"]))[0]

    def dispatch(self, step):
        groups = tuple(step["groups"] if "groups" in step else self.bytes_of(step["counts"]).view(np.uint32).tolist())
        if 0 in groups:
            return
        shader = self.manifest["shaders"][step["shader"]]
        names = shader["targets"][self.target]
        arguments = [self.argument(parameter, step) for parameter in names["parameters"]]
        for buffer, data in zip(self.buffers, self.memory, strict=True):
            self.api.write(buffer, data)
        source = (self.folder / names["file"]).read_text()
        self.api.launch(source, names["entry"], groups, tuple(shader["group_size"]), arguments)
        for buffer, data in zip(self.buffers, self.memory, strict=True):
            self.api.read(buffer, data)

    def run(self, inputs):
        for name, data in inputs.items():
            self.bytes_of(self.manifest["inputs"][name])[:] = np.frombuffer(data.tobytes(), np.uint8)
        for step in self.manifest["steps"]:
            if step["op"] == "fill":
                self.bytes_of(step["target"]).view(np.uint32)[:] = step["word"]
            elif step["op"] in ("copy", "copy_to_texture", "copy_from_texture"):
                self.bytes_of(step["target"])[:] = self.bytes_of(step["source"])
            elif step["op"] != "pause":
                self.dispatch(step)
        return {name: shaped(self.bytes_of(place), place) for name, place in self.manifest["outputs"].items()}


class _OpenCL:
    _ADDRESS = "kernel void address(global uchar *buffer, global ulong *found) { *found = (ulong)buffer; }"

    def __init__(self, device):
        import pyopencl as cl

        found = next(d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == device.name)
        self.cl, self.queue, self.kernels = cl, cl.CommandQueue(cl.Context([found])), {}

    def allocate(self, nbytes):
        return self.cl.Buffer(self.queue.context, self.cl.mem_flags.READ_WRITE, nbytes)

    def address(self, buffer):
        self.write(buffer, np.zeros(1, np.uint8))  # a driver may place a buffer only once it is used
        self.launch(self._ADDRESS, "address", (1,), (1,), [buffer, found := self.allocate(8)])
        self.read(found, address := np.zeros(1, np.uint64))
        return address[0]

    def pointer(self, buffer, offset):
        return buffer

    def write(self, buffer, data):
        self.cl.enqueue_copy(self.queue, buffer, data)

    def read(self, buffer, data):
        self.cl.enqueue_copy(self.queue, data, buffer)

    def launch(self, source, entry, groups, size, arguments):
        if source not in self.kernels:
            program = self.cl.Program(self.queue.context, source).build(["-cl-std=CL1.2", "-w"], cache_dir=False)
            self.kernels[source] = self.cl.Kernel(program, entry)
        kernel = self.kernels[source]
        kernel.set_args(*(each.tobytes() if isinstance(each, np.generic) else each for each in arguments))
        self.cl.enqueue_nd_range_kernel(self.queue, kernel, np.multiply(groups, size).tolist(), size)


class _Cuda:
    def __init__(self, cupy):
        self.cupy = cupy

    def allocate(self, nbytes):
        return self.cupy.empty(nbytes, np.uint8)

    def address(self, buffer):
        return buffer.data.ptr

    def pointer(self, buffer, offset):
        return np.uint64(buffer.data.ptr + offset)

    def write(self, buffer, data):
        buffer.set(data)

    def read(self, buffer, data):
        data[:] = buffer.get()

    def launch(self, source, entry, groups, size, arguments):
        self.cupy.RawKernel(source, entry)(groups, size, tuple(np.array([each]) for each in arguments))


def by_opencl(device, folder, /, **inputs):
    return _Replay(folder, "opencl", _OpenCL(device)).run(inputs)


def by_cuda(device, folder, /, **inputs):
    import cupy

    with cupy.cuda.Device(int(device.id.partition(":")[2])):
        return _Replay(folder, "cuda", _Cuda(cupy)).run(inputs)
