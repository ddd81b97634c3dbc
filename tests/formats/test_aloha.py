import io

import h5py
import numpy as np
import pytest
from PIL import Image

import inspector


def test_frames_are_decoded_on_demand_in_opencvs_channel_order(tmp_path):
    # What cv2.imencode writes for an array of (250, 0, 0), which it takes for blue.
    Image.new("RGB", (8, 6), (0, 0, 250)).save(jpeg := io.BytesIO(), "JPEG")
    frames = np.zeros((3, jpeg.tell() + 9), np.uint8)
    frames[:2, : jpeg.tell()] = np.frombuffer(jpeg.getvalue(), np.uint8)
    with h5py.File(tmp_path / "episode_0.hdf5", "w") as file:
        file["observations/images/top"], file["action"], file["compress_len"] = frames, np.eye(3), [[jpeg.tell()] * 3]
    top = inspector.load(tmp_path / "episode_0.hdf5").observations["images"]["top"]
    assert top.shape == (3, 6, 8, 3)
    np.testing.assert_allclose(top[1][0, 0], [250, 0, 0], atol=2)
    with pytest.raises(inspector.InspectorError, match="row 2 holds an image that is missing"):
        top[2]
