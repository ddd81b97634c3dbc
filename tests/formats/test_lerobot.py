import json
import pickle
import shutil
import sys

import numpy as np
import pyarrow as pa
import pytest

import inspector
from tests.containers.tables.helpers import LIBRARIES, parquet_bytes, write_video

LEROBOT = LIBRARIES / "lerobot"
CAMERA = "observation.images.top"
LENGTHS = (3, 5, 4)


def write_folder(root, version):
    """Three episodes, in whose videos a frame's grey is 20 times its step's number in the dataset."""
    starts = np.cumsum((0, *LENGTHS))
    paths = {
        2: "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        3: "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }
    features = {CAMERA: {"dtype": "video"}, "action": {"names": {"motors": ["x", "y"]}}}
    info = {"codebase_version": f"v{version}.0", "fps": 10, "chunks_size": 2, "video_path": paths[version]}
    for folder in ("meta/episodes", "data"):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "Push."}\n')
    for episode, length in enumerate(LENGTHS):
        steps = np.arange(length)
        columns = {
            "observation.state": starts[episode] + steps,
            "action": [[0.0, 1.0]] * length,
            "timestamp": (steps / 10).astype(np.float32),
            "frame_index": steps,
            "episode_index": [episode] * length,
            "task_index": [0] * length,
        }
        (root / f"data/episode_{episode}.parquet").write_bytes(parquet_bytes(columns))
        if version == 2:
            path = paths[2].format(episode_chunk=episode // 2, video_key=CAMERA, episode_index=episode)
            write_video(root / path, 20 * (starts[episode] + steps))
    if version == 3:
        places = {"chunk_index": [0, 0, 0], "file_index": [1, 0, 0], "from_timestamp": [0, 0.3, 0]}
        listed = {"episode_index": [2, 1, 0]} | {f"videos/{CAMERA}/{name}": cells for name, cells in places.items()}
        (root / "meta/episodes/file-000.parquet").write_bytes(parquet_bytes(listed))
        for number, frames in enumerate([range(8), range(8, 12)]):
            write_video(
                root / paths[3].format(video_key=CAMERA, chunk_index=0, file_index=number), 20 * np.array(frames)
            )
    return root


def copy(name, tmp_path, **info):
    root = shutil.copytree(LEROBOT / name, tmp_path / name, copy_function=shutil.copyfile)
    for folder in [root, *root.rglob("*/")]:
        folder.chmod(0o755)
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | info))
    return root


@pytest.mark.parametrize("version", [2, 3])
def test_every_step_shows_its_own_frame(tmp_path, version):
    pytest.importorskip("av")
    ds = pickle.loads(pickle.dumps(inspector.load(write_folder(tmp_path, version))))
    assert (ds.lengths.tolist(), set(ds.ends), ds.rewards) == (list(LENGTHS), {"unknown"}, None)
    greys = ds.observations["images"]["top"][:].mean((1, 2, 3))
    np.testing.assert_allclose(greys, 20 * ds.observations["state"][:], atol=3)
    assert set(ds.extras["language_instruction"][:]) == {"Push."}
    assert ds.metadata.labels["action"] == ("x", "y")


def write_depth_folder(root, **changes):
    """Frame t of the first episode holds code 0, 1365 or 4095, of a scale from 1 m to 15 m."""
    av = pytest.importorskip("av")
    write_folder(root, 2)
    for path in root.rglob("*.mp4"):
        with av.open(str(path), "w", format="matroska") as container:
            stream = container.add_stream("ffv1", 10, width=16, height=16, pix_fmt="gray12le")
            for code in (0, 1365, 4095, 0, 0):
                frame = av.VideoFrame(16, 16, "gray12le")
                frame.planes[0].update(np.full(frame.planes[0].buffer_size // 2, code, "<u2"))
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    info = json.loads((root / "meta/info.json").read_text())
    scale = {"depth_min": 1, "depth_max": 15, "shift": 1, "use_log": True} | changes
    unit = {"depth_unit": scale.pop("unit", "mm")}
    info["features"][CAMERA]["info"] = unit | {f"video.{name}": value for name, value in scale.items()}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize(
    ("changes", "dtype", "expected"),
    [
        ({}, np.uint16, [1000, 3000, 15000]),
        ({"unit": "m"}, np.float32, [1, 3, 15]),
        ({"use_log": False}, np.uint16, [1000, 5667, 15000]),
    ],
)
def test_a_depth_video_gives_distances(tmp_path, changes, dtype, expected):
    ds = pickle.loads(pickle.dumps(inspector.load(write_depth_folder(tmp_path, **changes))))
    frames = ds.observations["images"]["top"][:3]
    assert (frames.shape, frames.dtype) == ((3, 16, 16, 1), dtype)
    np.testing.assert_allclose(frames[:, 5, 5, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("changes", [{"depth_max": None}, {"depth_max": 0}, {"shift": -1}])
def test_a_depth_video_without_a_usable_scale_is_left_out(tmp_path, changes):
    ds = inspector.load(write_depth_folder(tmp_path, **changes))
    assert list(ds.observations) == ["state"]
    assert any("range of depths" in note for note in ds.assumptions)


@pytest.mark.parametrize(("name", "n_steps"), [("v21-images", 49), ("v30-video", 51)])
def test_tasks_and_declared_facts(name, n_steps):
    ds = inspector.load(LEROBOT / name)
    assert ds.extras["language_instruction"][ds.offsets[:2]].tolist() == [
        "Reach the green square.",
        "Move to the goal.",
    ]
    facts = ds.metadata
    assert (facts.format, facts.fps, facts.total_steps, facts.total_episodes) == ("lerobot", 10, n_steps, 4)


def assert_opens_without_camera(root, reason):
    ds = inspector.load(root)
    assert (ds.n_steps, list(ds.observations)) == (51, ["state"])
    assert any(CAMERA in note and reason in note for note in ds.assumptions)


def test_without_videos_it_opens_and_says_so(tmp_path):
    root = copy("v30-video", tmp_path)
    shutil.rmtree(root / "videos")
    assert_opens_without_camera(root, "not in the folder")


def test_with_a_placeholder_for_a_video_it_opens_and_says_so(tmp_path):
    pytest.importorskip("av")
    root = copy("v30-video", tmp_path)
    next(root.rglob("*.mp4")).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_opens_without_camera(root, "file-000.mp4")


def test_without_the_decoder_it_opens_and_gives_the_pip_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert_opens_without_camera(LEROBOT / "v30-video", "pip install av")


@pytest.mark.parametrize(
    "info",
    [
        {"video_path": "../{video_key}.mp4"},
        {"video_path": "/{video_key}.mp4"},
        {"data_path": "../data/file-{file_index:03d}.parquet"},
    ],
)
def test_paths_cannot_leave_the_folder(tmp_path, info):
    with pytest.raises(inspector.InspectorError, match="outside"):
        inspector.load(copy("v30-video", tmp_path, **info))


def test_a_path_template_is_not_python_formatting(tmp_path):
    root = copy("v30-video", tmp_path, video_path="{video_key.__class__}/{file_index:0999999999d}.mp4")
    assert_opens_without_camera(root, "{video_key.__class__}")


@pytest.mark.parametrize("info", [{"fps": "ten"}, {"fps": 0}, {"features": [1]}, {"video_path": "{camera}.mp4"}])
def test_senseless_metadata_is_refused(tmp_path, info):
    with pytest.raises(inspector.InspectorError, match=r"info\.json"):
        inspector.load(copy("v30-video", tmp_path, **info))


def test_a_partial_download_opens_and_says_so(tmp_path):
    root = copy("v21-images", tmp_path)
    (root / "data/chunk-000/episode_000001.parquet").unlink()
    ds = inspector.load(root)
    assert ds.lengths.tolist() == [8, 13, 13]
    assert any("3 of the 4 episodes" in note for note in ds.assumptions)


def test_flags_kept_from_rlds_beside_next_done_cut_nothing():
    index = {"episode_index": [0, 0, 1], "frame_index": [0, 1, 0], "timestamp": [0, 0.1, 0]}
    steps = {
        "observation.state": [1, 2, 3],
        "action": [1, 2, 3],
        "next.done": [True] * 3,
        "is_last": [False, True, True],
    }
    assert inspector.load(pa.table(index | steps)).lengths.tolist() == [2, 1]


def test_lance_storage_is_named_and_not_taken_for_a_partial_download(tmp_path):
    with pytest.raises(inspector.InspectorError, match="Lance storage, which is not read"):
        inspector.load(copy("v30-video", tmp_path, storage_format="lance"))
