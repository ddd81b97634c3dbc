"""The `rl-inspect` command. Its modules import NumPy and the rest only once there is work, so that help is quick."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0 if fine, 1 if a check found errors, and 2 if input or usage was wrong."""
    from inspector.cli.running import run

    return run(list(sys.argv[1:] if arguments is None else arguments))
