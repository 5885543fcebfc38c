"""Run an exported filter with Kompute. It needs kp and NumPy, and nothing of vkcompute.

vkcompute export filter blur --shape 480x640x3 --gaussian 2
python kompute_host.py blur photo.npy soft.npy
"""

import argparse
import json
from pathlib import Path

import kp
import numpy as np


def run(folder: Path, image: np.ndarray, device: int = 0) -> np.ndarray:
    manifest = json.loads((folder / "manifest.json").read_text())
    if manifest["format"] not in (1, 2) or manifest["kind"] != "bundle" or "spirv" not in manifest["targets"]:
        raise ValueError(f"{folder}: not a bundle of format 1 or 2 with SPIR-V")
    if manifest["format"] == 2:
        raise ValueError(f"{folder}: has {', '.join(additions(manifest))}, which this host cannot give to Kompute")
    if len(manifest["inputs"]) != 1 or len(manifest["outputs"]) != 1:
        raise ValueError(f"{folder}: not a filter, which has one input and one output")
    (source,), (result,) = manifest["inputs"].values(), manifest["outputs"].values()
    if (list(image.shape), image.dtype) != (source["shape"], source["dtype"]):
        raise ValueError(f"expected {source['shape']} of {source['dtype']}, got {list(image.shape)} of {image.dtype}")
    steps = [step for step in manifest["steps"] if step["op"] != "pause"]
    check_reach(manifest, steps)

    contents = [
        np.fromfile(folder / buffer["data"], np.uint8) if buffer["data"] else np.zeros(buffer["bytes"], np.uint8)
        for buffer in manifest["buffers"]
    ]
    contents[source["buffer"]][source["offset"] :][: source["bytes"]] = np.frombuffer(image.tobytes(), np.uint8)
    manager = kp.Manager(device)
    tensors = [manager.tensor_t(content.view(np.uint32)) for content in contents]
    # A sequence each: kp puts no barrier between two shaders, and its command buffers may be recorded only once.
    manager.sequence().eval(kp.OpTensorSyncDevice(tensors))
    for step in steps:
        algorithm = manager.algorithm(
            [tensors[span["buffer"]] for span in step["bindings"]],
            (folder / manifest["shaders"][step["shader"]]["targets"]["spirv"]["file"]).read_bytes(),
            step["groups"],
            np.empty(0, np.uint32),  # kp reads the push constants as this dtype; the shader's constants are already set
            np.array(step["push_constants"], np.uint32),
        )
        manager.sequence().eval(kp.OpAlgoDispatch(algorithm))
    manager.sequence().eval(kp.OpTensorSyncLocal([tensors[result["buffer"]]]))
    data = tensors[result["buffer"]].data().tobytes()[result["offset"] :][: result["bytes"]]
    return np.frombuffer(data, result["dtype"]).reshape(result["shape"])


def additions(manifest: dict) -> list[str]:
    """What a bundle uses of all that format 2 adds."""
    steps, needs = manifest["steps"], manifest["needs"]
    found = {
        "textures": manifest["textures"] or needs["textures"] or needs["images"],
        "samplers": manifest["samplers"],
        "arrays of bindings": any(isinstance(each, list) for step in steps for each in step.get("bindings", [])),
        "indirect dispatches": any(step["op"] == "dispatch_indirect" for step in steps),
        "buffer references": "buffer_reference" in needs["features"],
        "a fixed size of subgroups": needs["subgroup_size"],
    }
    return [name for name, is_used in found.items() if is_used]


def check_reach(manifest: dict, steps: list[dict]) -> None:
    """Kompute binds whole storage buffers and nothing else, which serves any filter that is not cut into pieces."""
    if manifest["needs"]["features"] or manifest["needs"]["uniform_blocks"]:
        raise ValueError("Kompute enables no optional feature, and binds no uniform block")
    for step in steps:
        if step["op"] != "dispatch" or any(span["offset"] for span in step["bindings"]):
            raise ValueError("Kompute cannot fill, copy or bind a part of a buffer; export a smaller image")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path, help="the folder that `vkcompute export filter` wrote")
    parser.add_argument("image", type=Path, help="a .npy file")
    parser.add_argument("result", type=Path, help="the .npy file to write")
    parser.add_argument("--device", type=int, default=0, help="Vulkan's number for the device")
    arguments = parser.parse_args()
    try:
        np.save(arguments.result, run(arguments.bundle, np.load(arguments.image), arguments.device))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{error}\n")
