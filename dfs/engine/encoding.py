"""The bytes of a checkpoint: a pickle of plain data, its arrays, and a checksum.

Layout: the number of parts, their sizes, the parts (each padded, so arrays are aligned), a CRC-32.
"""

import dataclasses
import enum
import io
import pickle
import struct
import zlib
from typing import Any

_ALIGNMENT = 64
_DATA_TYPES = {
    "builtins": {"bytearray", "complex", "dict", "frozenset", "list", "range", "set", "slice", "tuple"},
    "collections": {"Counter", "OrderedDict", "defaultdict"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
    "pyarrow.lib": {
        *("_reconstruct_record_batch", "_reconstruct_table", "_restore_array", "chunked_array", "py_buffer"),
        *("field", "schema", "type_for_alias", "binary", "decimal128", "decimal256", "dictionary"),
        *("duration", "large_list", "list_", "map_", "scalar", "struct", "time32", "time64", "timestamp"),
    },
}


class Unreadable(Exception):
    """An entry is torn, or holds something other than plain data."""


def encode(value: Any) -> list[bytes | memoryview]:
    """Pieces to write one after another. They share memory with the value's arrays."""
    buffers: list[pickle.PickleBuffer] = []
    parts: list[bytes | memoryview] = [pickle.dumps(value, protocol=5, buffer_callback=buffers.append)]
    parts += [buffer.raw() for buffer in buffers]
    header = struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts))
    pieces: list[bytes | memoryview] = []
    checksum = 0
    for part in (header, *parts):
        for piece in (part, bytes(-len(part) % _ALIGNMENT)):
            pieces.append(piece)
            checksum = zlib.crc32(piece, checksum)
    return [*pieces, struct.pack("<I", checksum)]


def decode(content: bytearray) -> Any:
    """The value again. Its arrays are views of `content`."""
    view = memoryview(content)
    if len(view) < _ALIGNMENT or view[-4:] != struct.pack("<I", zlib.crc32(view[:-4])):
        raise Unreadable("it is incomplete or damaged")
    try:
        (count,) = struct.unpack_from("<Q", view)
        parts, start = [], 0
        for size in (8 * (count + 1), *struct.unpack_from(f"<{count}Q", view, 8)):
            parts.append(view[start : start + size])
            start += size + -size % _ALIGNMENT
        return _DataUnpickler(io.BytesIO(parts[1]), buffers=parts[2:]).load()
    except Exception as error:
        raise Unreadable(str(error)) from error


class _DataUnpickler(pickle.Unpickler):
    """Run folders get passed around, and an ordinary unpickler calls whatever a file names."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _DATA_TYPES.get(module, ()):
            return super().find_class(module, name)
        # Importing a `__main__` would run it, and a dotted name can reach into other packages.
        if module.startswith("dfs.") and "__" not in module and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module and _is_record(found):
                return found
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not plain data")


def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or issubclass(kind, tuple | enum.Enum)
