"""The `rl-inspect` command. Its modules import NumPy and the rest only once there is work, so that help is quick."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Return 0 on success, 1 if a check found errors, and 2 for bad input or usage."""
    from inspector.cli.runner import run

    return run(list(sys.argv[1:] if arguments is None else arguments))
