"""What a LeRobot folder declares about itself."""

import math
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.files import File
from inspector.containers.folders import Folder
from inspector.containers.paths import safe_parts
from inspector.containers.tables import read_json, read_table
from inspector.containers.tree import Tree
from inspector.core.column import Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array
from inspector.core.metadata import Metadata
from inspector.formats.lerobot.audit import audit
from inspector.formats.tables import Steps, files_ending

# str.format would let a file reach attributes, or ask for a gigabyte of padding.
_PLACEHOLDER = re.compile(r"\{(\w+)(?::(0\d{1,2})?d)?\}")
_DEPTH_SCALE = ("depth_min", "depth_max", "shift", "use_log")
_CODES = 2**12


def info_path(folder: Folder) -> str | None:
    if "meta" in folder and folder.has("meta/info.json"):
        info = read_json(folder.file("meta/info.json"))
        if isinstance(info, dict) and "codebase_version" in info:
            return "meta/info.json"
    return "meta_data/info.json" if "meta_data" in folder and folder.has("meta_data/info.json") else None


class Meta:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.file = folder, folder.file(info_path(folder) or "meta/info.json")
        info = read_json(self.file)
        self.info: dict[str, Any] = info if isinstance(info, dict) else {}
        self.fps: float | None = self.positive("fps")
        self.features = {name: one for name, one in self.get("features", dict, {}).items() if isinstance(one, dict)}

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        value = self.info.get(key)
        if value is not None and not isinstance(value, kind):
            raise ReadError(f"{self.file.name} has {str(value)[:60]!r} as its {key}. Download it again.")
        return default if value is None else value

    def positive(self, key: str) -> Any:
        value = self.get(key, (int, float), 0)
        return value if 0 < value < math.inf else None

    def data_files(self) -> list[File]:
        """List the data files that are present, which after a partial download are only some."""
        if self.info.get("storage_format") == "lance":
            raise ReadError(
                f"{self.folder.name} is in LeRobot's Lance storage, which is not read. Open the Parquet dataset that "
                "it was converted from, or save its table frames.lance as Parquet."
            )
        parts = safe_parts(self.get("data_path", str, ""), self.file.name)
        top = (
            parts[0]
            if len(parts) > 1 and "{" not in parts[0]
            else next((n for n in ("data", "train") if n in self.folder), "")
        )
        present = not top or self.folder.has(top)
        files = [file for _, file in files_ending(self.folder.folder(top), (".parquet", ".arrow"))] if present else []
        if not files:
            raise ReadError(f"{self.folder.name} has LeRobot's metadata but none of its data files. Download them.")
        return files

    def path(self, key: str, **values: Any) -> str:
        """Fill in the path template that info.json holds under `key`."""

        def fill(match: re.Match[str]) -> str:
            if match[1] not in values:
                raise ReadError(f"{self.file.name} has the unknown {match[0]} in its {key}. Correct it there.")
            return str(values[match[1]]).zfill(int(match[2] or 0))

        return _PLACEHOLDER.sub(fill, self.get(key, str, ""))

    def tasks(self) -> dict[int, str]:
        for path in ("meta/tasks.parquet", "meta/tasks.jsonl"):
            if self.folder.has(path):
                file = self.folder.file(path)
                table = read_table(file)
                if isinstance(table, Tree) and "task_index" in table:
                    texts = table.get("task", table.get("__index_level_0__"))  # version 3 has them as the index
                    return dict(zip(_values(table["task_index"]), map(str, _values(texts)), strict=False))
        return {}

    def episodes(self, names: list[str]) -> list[Array] | None:
        """Read these columns of version 3's table of episodes. Return None if there is no such table."""
        if not self.folder.has("meta/episodes"):
            return None
        columns: list[list[Array]] = [[] for _ in names]
        for _, file in files_ending(self.folder.folder("meta/episodes"), (".parquet",)):
            table = read_table(file)
            for name, parts in zip(names, columns, strict=True):
                column = table.get(name) if isinstance(table, Tree) else None
                if not (isinstance(column, Column) and column.is_numeric and column.ndim == 1):
                    raise ReadError(f"{file.name} has no numbers for {name}. Download it again.")
                parts.append(column[:])
        return [np.concatenate(parts) for parts in columns] if columns[0] else None

    def depths(self, key: str) -> Array | None:
        """Compute the distance that each 12-bit code of a depth video stands for, in the unit of the recording."""
        info = self.features.get(key, {}).get("info")
        if not isinstance(info, dict) or "video.depth_min" not in info:
            return None
        near, far, shift, is_log = (info.get(f"video.{name}", math.nan) for name in _DEPTH_SCALE)
        numbers = all(isinstance(value, int | float) and abs(value) < math.inf for value in (near, far, shift, is_log))
        if not numbers or near >= far or (is_log and near + shift <= 0):
            raise ReadError(f"{self.file.name} gives no usable range of depths for it. Download that again.")
        metres = np.geomspace(near + shift, far + shift, _CODES) - shift if is_log else np.linspace(near, far, _CODES)
        if info.get("depth_unit") == "m":
            return metres.astype(np.float32)
        return np.rint(1000 * metres).clip(0, 2**16 - 1).astype(np.uint16)

    def declared(self, steps: Steps) -> Metadata:
        labels = {name: _labels(feature, steps.get(name)) for name, feature in self.features.items()}
        numeric = {
            name: column
            for name, column in steps.items()
            if isinstance(column, Column) and column.is_numeric and column.ndim <= 2
        }
        return Metadata(
            labels={name: names for name, names in labels.items() if names},
            fps=self.fps,
            total_steps=self.get("total_frames", int),
            total_episodes=self.get("total_episodes", int),
            total_audit=partial(audit, self, numeric),
        )


def _values(node: Any) -> list[Any]:
    """List a column's values. JSON Lines with only one line give a single value in place of a column."""
    if isinstance(node, Column):
        return node[:].tolist() if node.ndim == 1 else []
    return [node] if isinstance(node, int | str) else []


def _labels(feature: Mapping[str, Any], column: Any) -> tuple[str, ...]:
    names = feature.get("names")
    if isinstance(names, dict) and len(names) == 1:  # {"motors": [...]}
        names = next(iter(names.values()))
    fits = isinstance(names, list) and isinstance(column, Column) and column.row_shape == (len(names),)
    return tuple(map(str, names)) if fits else ()  # type: ignore[arg-type]
