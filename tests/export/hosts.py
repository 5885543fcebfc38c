"""Replaying a bundle from its files: by the example programs, and by small hosts for its OpenCL C and CUDA C."""

import json
import os
import subprocess

import numpy as np

VALIDATING = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def shaped(data, place):
    return np.frombuffer(bytes(data), place["dtype"]).reshape(place["shape"])


def by_program(program, scratch, folder, /, **inputs):
    outputs = manifest_of(folder)["outputs"]
    for name, data in inputs.items():
        data.tofile(scratch / f"{name}.in")
    files = [f"{name}={scratch}/{name}.in" for name in inputs] + [f"{name}={scratch}/{name}.out" for name in outputs]
    done = subprocess.run([program, folder, *files], capture_output=True, text=True, env=os.environ | VALIDATING)
    assert done.returncode == 0 and "Validation Error" not in done.stdout + done.stderr, done.stdout + done.stderr
    return {name: shaped((scratch / f"{name}.out").read_bytes(), place) for name, place in outputs.items()}


def _replay(folder, inputs, target, launch):
    """The buffers stay on the host. `launch` gets a shader's source and entry, and its arguments in order."""
    manifest = manifest_of(folder)
    buffers = [
        np.fromfile(folder / each["data"], np.uint8) if each["data"] else np.zeros(each["bytes"], np.uint8)
        for each in manifest["buffers"]
    ]

    def view(span):
        return buffers[span["buffer"]][span["offset"] : span["offset"] + span["bytes"]]

    def argument(parameter, step):
        if parameter["kind"] == "push_constants":
            data = np.array(step["push_constants"], np.uint32).tobytes().ljust(parameter["bytes"], b"\0")
            return np.frombuffer(data, (np.void, len(data)))[0]
        span = step["bindings"][parameter["slot"]]
        return span if parameter["kind"] == "buffer" else np.uint64(span[parameter["kind"].replace("size", "bytes")])

    for name, data in inputs.items():
        view(manifest["inputs"][name])[:] = np.frombuffer(data.tobytes(), np.uint8)
    for step in manifest["steps"]:
        if step["op"] == "fill":
            view(step["target"]).view(np.uint32)[:] = step["word"]
        elif step["op"] == "copy":
            view(step["target"])[:] = view(step["source"])
        elif step["op"] == "dispatch":
            shader = manifest["shaders"][step["shader"]]
            names = shader["targets"][target]
            arguments = [argument(parameter, step) for parameter in names["parameters"]]
            source = (folder / names["file"]).read_text()
            launch(source, names["entry"], tuple(step["groups"]), tuple(shader["group_size"]), arguments, buffers)
    return {name: shaped(view(place), place) for name, place in manifest["outputs"].items()}


def by_opencl(device, folder, /, **inputs):
    import pyopencl as cl

    found = next(d for p in cl.get_platforms() for d in p.get_devices() if d.name.strip() == device.name)
    queue, kernels = cl.CommandQueue(cl.Context([found])), {}

    def launch(source, entry, groups, size, arguments, buffers):
        if source not in kernels:
            program = cl.Program(queue.context, source).build(["-cl-std=CL1.2", "-w"], cache_dir=False)
            kernels[source] = cl.Kernel(program, entry)
        numbers = {each["buffer"] for each in arguments if isinstance(each, dict)}
        sent = {at: cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=buffers[at]) for at in numbers}
        values = [sent[each["buffer"]] if isinstance(each, dict) else each.tobytes() for each in arguments]
        kernels[source].set_args(*values)
        cl.enqueue_nd_range_kernel(queue, kernels[source], np.multiply(groups, size).tolist(), size)
        for at, buffer in sent.items():
            cl.enqueue_copy(queue, buffers[at], buffer)

    return _replay(folder, inputs, "opencl", launch)


def by_cuda(device, folder, /, **inputs):
    import cupy

    def launch(source, entry, groups, size, arguments, buffers):
        sent = {each["buffer"]: cupy.asarray(buffers[each["buffer"]]) for each in arguments if isinstance(each, dict)}
        values = [
            sent[each["buffer"]][each["offset"] :] if isinstance(each, dict) else np.array([each]) for each in arguments
        ]
        cupy.RawKernel(source, entry)(groups, size, tuple(values))
        for at, buffer in sent.items():
            buffers[at][:] = buffer.get()

    with cupy.cuda.Device(int(device.id.partition(":")[2])):
        return _replay(folder, inputs, "cuda", launch)
