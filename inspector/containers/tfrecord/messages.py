"""The parts of TensorFlow's protocol buffer messages that are read here."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from inspector.containers.files import File
from inspector.core.errors import ReadError

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bytes": _Field.TYPE_BYTES,
    "string": _Field.TYPE_STRING,
    "float": _Field.TYPE_FLOAT,
    "int": _Field.TYPE_INT64,
}

# Message -> field -> (number, type); a type ending in * repeats. A map is a repeated pair on the wire.
_MESSAGES = {
    # From example.proto and feature.proto. Field 2 of a record is set only in a tf.SequenceExample.
    "Example": {"features": (1, "Features"), "feature_lists": (2, "bytes")},
    "Features": {"pairs": (1, "FeaturePair*")},
    "FeaturePair": {"key": (1, "string"), "value": (2, "Feature")},
    "Feature": {"bytes": (1, "Bytes"), "floats": (2, "Floats"), "ints": (3, "Ints")},
    "Bytes": {"values": (1, "bytes*")},
    "Floats": {"values": (1, "float*")},
    "Ints": {"values": (1, "int*")},
    # From struct.proto, in which TF-Agents describes its records.
    "Structure": {
        "tensor": (33, "Tensor"),
        "bounded": (35, "Tensor"),
        "list": (51, "Items"),
        "tuple": (52, "Items"),
        "dict": (53, "Dict"),
        "named": (54, "Named"),
    },
    "Items": {"values": (1, "Structure*")},
    "Dict": {"pairs": (1, "StructurePair*")},
    "Named": {"pairs": (2, "StructurePair*")},
    "StructurePair": {"key": (1, "string"), "value": (2, "Structure")},
    "Tensor": {"shape": (2, "Shape"), "dtype": (3, "int")},
    "Shape": {"dims": (2, "Dim*")},
    "Dim": {"size": (1, "int")},
}


def parse(name: str, payload: bytes, file: File) -> Any:
    try:
        return _message_class(name).FromString(payload)
    except DecodeError as error:
        raise ReadError(f"{file.name} has a record that is not a TensorFlow {name}. Save it as tf.Example.") from error


@cache
def _message_class(name: str) -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="messages", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for field_name, (number, spelled) in fields.items():
            kind = spelled.removesuffix("*")
            label = _Field.LABEL_OPTIONAL if kind == spelled else _Field.LABEL_REPEATED
            typed = {"type": _SCALARS[kind]} if kind in _SCALARS else {"type": _Field.TYPE_MESSAGE, "type_name": kind}
            message.field.add(name=field_name, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
