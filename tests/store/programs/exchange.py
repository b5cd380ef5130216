"""The other side of store_test.cpp's exchange: reads what ruda wrote in a folder, and writes files for it to read."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

TYPES = {"bool": "?", "complex64": "c8"} | {
    f"{kind}{bits}": f"{kind}{bits // 8}" for kind in "iuf" for bits in (8, 16, 32, 64) if (kind, bits) != ("f", 8)
}


def main() -> None:
    folder = Path(sys.argv[1])
    arrays: dict[str, Any] = {name: np.arange(24).reshape(2, 3, 4).astype(code) for name, code in TYPES.items()}
    arrays |= {"scalar": np.array(7, "f4"), "empty": np.zeros((0, 3), "f4"), "row": np.arange(5, dtype="f4")}

    index = json.loads((folder / "ours/model.safetensors.index.json").read_text())
    assert index["metadata"]["total_size"] == sum(array.nbytes for array in arrays.values())
    whole = load_file(folder / "ours.safetensors")
    assert whole.keys() == arrays.keys() == index["weight_map"].keys()
    assert safe_open(folder / "ours.safetensors", "numpy").metadata() == {"by": "ruda é"}

    for name, array in arrays.items():
        shard = load_file(folder / "ours" / index["weight_map"][name])
        for got in whole[name], shard[name], np.load(folder / f"ours-{name}.npy"):
            assert (got.dtype, got.shape) == (array.dtype, array.shape) and (got == array).all(), name
        np.save(folder / f"plain-{name}.npy", array)
        np.save(folder / f"columns-{name}.npy", array.copy(order="F"))
        with (folder / f"big-{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(">")), version=(2, 0))
    save_file(arrays, folder / "theirs.safetensors", {"by": "python"})


if __name__ == "__main__":
    main()
