"""Exporting a dataset that was opened from a file. The peers start from arrays in memory, and read nothing back."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import inspector
from benchmarks import files
from benchmarks.data import Arrays, Steps
from benchmarks.race import Entrant, Peer, Race

_MOST_PARQUET_ROWS, _MOST_CSV_ROWS = 1_000_000, 100_000  # pandas takes minutes for more
_BATCH_ROWS = 2**16
_KEYS, _KEY_ROWS, _KEY_SIZE = 400, 50_000, 3
_D3RLPY_EPISODES, _MINARI_EPISODES = 20_000, 4_000


def exports(steps: Steps, kind: str, folder: Path) -> Iterator[Race]:
    parquet_writer = partial(pyarrow.parquet.ParquetWriter, use_dictionary=False)
    yield _race(steps.up_to(_MOST_PARQUET_ROWS), folder / "out.parquet", parquet_writer, pd.read_parquet, 2.5)
    read_csv = partial(pd.read_csv, low_memory=False)
    yield _race(steps.up_to(_MOST_CSV_ROWS), folder / "out.csv", pyarrow.csv.CSVWriter, read_csv, 6)
    yield _many_keys(steps.up_to(_KEY_ROWS), folder)
    yield _d3rlpy(steps.first(_D3RLPY_EPISODES), folder)
    yield _minari(steps.first(_MINARI_EPISODES), folder)


def _exporter(source: Path, path: Path, **options: Any) -> Callable[[], None]:
    ds = inspector.load(source)

    def export() -> None:
        with warnings.catch_warnings(action="ignore"):
            inspector.export(ds, path, overwrite=True, **options)

    return export


def _race(steps: Steps, path: Path, open_writer: Callable[..., Any], read: Callable[..., Any], target: float) -> Race:
    columns, method = files.scalar_columns(steps), f"to_{path.suffix[1:]}"

    def write_batches() -> None:
        with open_writer(path, pa.table({name: column[:0] for name, column in columns.items()}).schema) as writer:
            for start in range(0, steps.n_steps, _BATCH_ROWS):
                writer.write(pa.table({name: column[start : start + _BATCH_ROWS] for name, column in columns.items()}))

    def written(_: object) -> Arrays:
        frame, found = read(path), {}
        for name in columns:
            vector = name.partition("_")[0]
            if name not in frame:  # Parquet keeps a vector in one cell
                cells = enumerate(np.stack(frame.pop(vector)).T)
                frame = frame.assign(**{f"{vector}_{position}": values for position, values in cells})
            found[name] = frame[name].to_numpy()
        path.unlink()
        return found

    def pandas() -> Entrant:
        return Entrant(partial(getattr(pd.DataFrame(columns), method), path, index=False), written)

    source = files.d4rl(steps, path.with_name(f"for-{path.suffix[1:]}"))
    return Race(
        f"Write {steps.n_steps:,} rows of {path.suffix}, without reading back",
        Entrant(_exporter(source, path, verify=False), written),
        Entrant(write_batches, written),
        [Peer(f"pandas `{method}`", "pandas", pandas, target)],
        lambda _: columns,
    )


def _many_keys(steps: Steps, folder: Path) -> Race:
    """Race an export against that of a tenth of the keys, which should take at least a twelfth of the time."""
    path, values = folder / "keys.parquet", steps.observations[:, :_KEY_SIZE]

    def entrant(n_keys: int) -> Entrant:
        with h5py.File(source := files.d4rl(steps, folder / f"for-{n_keys}-keys"), "a") as file:
            del file["observations"]
            file.update({f"observations/key{number}": values + number for number in range(n_keys)})

        def last_key(_: object) -> Arrays:
            cells = pyarrow.parquet.read_table(path)[f"observation.key{n_keys - 1}"]
            return {"values": np.stack(cells.to_numpy()) - (n_keys - 1)}

        return Entrant(_exporter(source, path), last_key)

    return Race(
        f"Write and read back {steps.n_steps:,} rows of .parquet with {_KEYS} keys",
        entrant(_KEYS),
        None,
        [Peer(f"the same with {_KEYS // 10} keys", "inspector", partial(entrant, _KEYS // 10), 0.084)],
        lambda _: {"values": values},
    )


def _d3rlpy(steps: Steps, folder: Path) -> Race:
    path = folder / "d3rlpy.h5"
    ours = _exporter(files.d4rl(steps, folder / "for-d3rlpy"), path, format="d3rlpy")
    return _against_h5py("d3rlpy", steps, path, ours, partial(files.d3rlpy_2, steps, path))


def _minari(steps: Steps, folder: Path) -> Race:
    path = folder / "minari-v0"
    data = path / "data" / "main_data.hdf5"

    def with_h5py() -> None:
        columns = steps.columns()
        columns["terminations"], columns["truncations"] = columns.pop("terminals"), columns.pop("timeouts")
        with h5py.File(data, "w") as file:
            for number, rows in enumerate(steps.slices()):
                group = file.create_group(f"episode_{number}")
                group.attrs.update(id=number, total_steps=rows.stop - rows.start)
                group.create_group("infos")
                episode = {name: column[rows] for name, column in columns.items()}
                episode["observations"] = np.concatenate([episode["observations"], episode["observations"][-1:]])
                group.update(episode)

    ours = _exporter(files.d4rl(steps, folder / "for-minari"), path, format="minari", missing_final="repeat")
    return _against_h5py("Minari", steps, path, ours, with_h5py)


def _against_h5py(library: str, steps: Steps, path: Path, ours: Callable[[], Any], bare: Callable[[], Any]) -> Race:
    def written(_: object) -> Arrays:
        ds: Any = inspector.load(path)
        return {"observations": ds.observations[:], "actions": ds.actions[:], "rewards": ds.rewards[:]}

    return Race(
        f"Write and read back {len(steps.lengths):,} episodes for {library}",
        Entrant(ours, written),
        None,
        [Peer("h5py, writing only", "h5py", lambda: Entrant(bare, written), 0.67)],
        lambda _: steps.columns(),
    )
