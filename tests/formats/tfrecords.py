"""Writes TFRecord files byte by byte, independently of the reader's protobuf descriptors."""

import io
import json
import struct

import google_crc32c
import numpy as np
from PIL import Image


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def feature(values):
    if isinstance(values, list) and all(isinstance(value, bytes) for value in values):
        return field(1, b"".join(field(1, value) for value in values))
    values = np.ravel(values)
    if values.dtype.kind == "f":
        return field(2, field(1, values.astype("<f4").tobytes()))
    return field(3, field(1, b"".join(varint(int(value)) for value in values)))


def example(features):
    return field(1, b"".join(field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in features.items()))


def framed(payloads):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(payload))) + checked(payload) for payload in payloads)


def write_examples(path, examples):
    path.write_bytes(framed(map(example, examples)))
    return path


def png(pixels):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "PNG")
    return out.getvalue()


def tensor(dtype, *shape, kind="tensor", **more):
    return {kind: {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, **more}}


def group(features):
    return {"featuresDict": {"features": features}}


def write_rlds(folder, episodes, features):
    """Each episode maps step fields to values; the flags are added."""
    flags = dict.fromkeys(("is_first", "is_last", "is_terminal"), tensor("bool"))
    steps = {"sequence": {"feature": group(features | flags), "length": "-1"}}
    (folder / "features.json").write_text(json.dumps(group({"steps": steps})))
    info = {"splits": [{"name": "train", "shardLengths": [str(len(episodes))]}]}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    examples = []
    for episode in episodes:
        rows = np.arange(len(episode["reward"]))
        fields = {"is_first": rows == 0, "is_last": rows == rows[-1], "is_terminal": rows < 0} | episode
        examples.append({f"steps/{name}": values for name, values in fields.items()})
    write_examples(folder / "toy-train.tfrecord-00000-of-00001", examples)
    return folder
