import pickle

import numpy as np
import pytest

from inspector.containers.files import DiskFile
from inspector.containers.video import VideoColumn
from inspector.core.column import ArrayColumn
from inspector.core.errors import ReadError
from tests.containers.tables.helpers import write_video

pytest.importorskip("av")
LEVELS = np.arange(10, 250, 6)


def column(paths, numbers, frames):
    seconds = ArrayColumn(np.array(frames, np.float32) / 10)
    return VideoColumn([DiskFile(path) for path in paths], ArrayColumn(np.array(numbers)), seconds, 0.05)


def test_each_row_gets_its_own_frame_in_any_order(tmp_path):
    write_video(tmp_path / "up.mp4", LEVELS)
    write_video(tmp_path / "down.mp4", LEVELS[::-1])
    video = column([tmp_path / "up.mp4", tmp_path / "down.mp4"], [0] * 40 + [1] * 40, [*range(40)] * 2)
    expected = np.concatenate([LEVELS, LEVELS[::-1]])
    assert video.shape == (80, 32, 32, 3)
    rows = np.random.default_rng(0).integers(80, size=120)
    np.testing.assert_allclose([video[row].mean() for row in rows], expected[rows], atol=2.5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(video))[rows].mean((1, 2, 3)), expected[rows], atol=2.5)


def test_a_frame_past_the_end_is_not_replaced_by_the_last(tmp_path):
    write_video(tmp_path / "short.mp4", LEVELS[:5])
    with pytest.raises(ReadError, match=r"no frame at 0\.500 s"):
        column([tmp_path / "short.mp4"], [0, 0], [4, 5])[:]


def test_a_playlist_is_not_followed_to_another_file(tmp_path):
    write_video(tmp_path / "other.mp4", LEVELS[:5])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(ReadError, match="as a video"):
        column([tmp_path / "list.mp4"], [0], [0])
