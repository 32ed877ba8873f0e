"""`save` and `load` keep weights and states as an .npz, with a JSON header for their nesting."""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from funcnet.learn.state import State
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Tree


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write to, which takes the place of `path` only if all goes well."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't save {path}: make the folder {target.parent} first.")
    draft = target.with_name(f".funcnet-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


VERSION = 1
_PLAIN = {"none": type(None), "bool": bool, "int": int, "str": str}


def save(path: str | os.PathLike[str], value: Tree | State) -> None:
    """Write weights or a `State` to `path`. If anything goes wrong, the old file stays whole.

    `value` may nest numbers and arrays in plain tuples, lists and dicts. No suffix is added.

    >>> save("weights.npz", {"a": 1.5, "w": np.ones(2, np.float32)})
    >>> load("weights.npz")
    {'a': 1.5, 'w': array([1., 1.], dtype=float32)}
    """
    arrays: dict[str, Any] = {}
    header = json.dumps({"version": VERSION, "value": _described(value, arrays)})
    with replacing(path) as file:
        np.savez(file, funcnet=np.array(header.encode()), **arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote, with the same containers and types. Nothing in the file is run.

    >>> save("weights.npz", (1.0, [2.0]))
    >>> load("weights.npz")
    (1.0, [2.0])
    """
    with open(path, "rb") as file:
        try:
            version, value = _read(file)
        except Exception as error:  # zipfile, NumPy and json have many ways to say "damaged"
            raise ValueError(
                f"Expected a whole file written by funcnet.save, but {path} is cut short, damaged "
                f"or of another kind ({error}). Restore it from a copy, or save it again."
            ) from error
    if version > VERSION:
        raise ValueError(
            f"Expected format version {VERSION}, but {path} has version {version}. "
            "Upgrade funcnet to open it."
        )
    return value


def _described(value: Any, arrays: dict[str, Array]) -> list[Any]:
    """`[kind, contents]`, in JSON's terms. Arrays go into `arrays`, and are named here."""
    kind = type(value)
    if isinstance(value, State):
        return ["state", {name: _described(x, arrays) for name, x in vars(value).items()}]
    if kind is dict:
        return ["dict", [[_described(x, arrays) for x in pair] for pair in value.items()]]
    if kind in (tuple, list):
        return [kind.__name__, [_described(x, arrays) for x in value]]
    if kind is float:
        return ["float", repr(value)]
    if kind in _PLAIN.values():
        return ["none" if value is None else kind.__name__, value]
    scalar = isinstance(value, np.generic)
    if (scalar or kind in (np.ndarray, np.memmap)) and value.dtype.kind in "biuf":
        arrays[name := f"array{len(arrays)}"] = value
        return ["scalar" if scalar else "array", name]
    raise TypeError(
        "Expected a State, or numbers and arrays of numbers in plain tuples, lists and dicts, but "
        f"got a {kind.__name__}. Of a Fit, save .weights or .state; of a named tuple, ._asdict()."
    )


def _read(file: IO[bytes]) -> tuple[int, Any]:
    with zipfile.ZipFile(file) as archive:

        def array(name: str) -> Array:
            if archive.getinfo(f"{name}.npy").compress_type != zipfile.ZIP_STORED:
                raise ValueError("it is compressed")  # and so might unpack to any size
            checked = archive.read(f"{name}.npy")  # reading to the end tests the checksum
            return np.lib.format.read_array(io.BytesIO(checked), allow_pickle=False)

        header = json.loads(array("funcnet").item())
        if (version := int(header["version"])) > VERSION:
            return version, None
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        return version, _rebuilt(header["value"], {name: array(name) for name in names})


def _rebuilt(description: Any, arrays: dict[str, Array]) -> Any:
    match description:
        case ["state", fields]:
            return State(**{name: _rebuilt(x, arrays) for name, x in fields.items()})
        case ["dict", pairs]:
            return {_rebuilt(key, arrays): _rebuilt(x, arrays) for key, x in pairs}
        case ["tuple" | "list" as kind, parts]:
            return (tuple if kind == "tuple" else list)(_rebuilt(x, arrays) for x in parts)
        case ["float", text]:
            return float(text)
        case ["array" | "scalar" as kind, name]:
            return arrays[name][()] if kind == "scalar" else arrays[name]
        case [kind, value] if type(value) is _PLAIN.get(kind):
            return value
    raise ValueError("its header holds an unknown kind of value")
