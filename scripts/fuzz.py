"""Fuzz the parsers that this project wrote itself. Every input must end in data or an InspectorError.

    pip install atheris
    python scripts/fuzz.py pickle -max_total_time=600

The first argument is pickle, tfrecord or cells, and the others go to libFuzzer. Inputs are kept in build/fuzz, so a
later run goes on from there. Each new exception is printed and saved there; one that is too slow or too large ends the
run. Add what is found to tests/containers/test_fuzz_findings.py.
"""

import resource
import sys
import traceback
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

with atheris.instrument_imports(include=["inspector"]):
    from scripts.fuzz_targets import TARGETS

MEMORY_MB = 3000  # an input may unpack to 1 GiB whatever its size
ADDRESS_BYTES = 8 * 2**30  # libFuzzer looks at the memory only once a second, so this stops a larger allocation at once
SECONDS_PER_INPUT = 20


def main(name: str, flags: list[str]) -> None:
    target, folder, seen = TARGETS[name], ROOT / "build/fuzz" / name, set()

    def run(data: bytes) -> None:
        try:
            target.run(data)
        except Exception as error:  # noqa: BLE001 - any is a finding
            place = tuple((frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)[-2:])
            if place not in seen:
                seen.add(place)
                (path := folder / f"exception-{len(seen)}").write_bytes(data)
                print(f"Finding: {path}\n{traceback.format_exc()}", flush=True)

    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_BYTES, ADDRESS_BYTES))
    warnings.simplefilter("ignore")
    limits = [f"-rss_limit_mb={MEMORY_MB}", f"-timeout={SECONDS_PER_INPUT}", "-max_len=4096"]
    atheris.Setup([sys.argv[0], f"-artifact_prefix={folder}/", *limits, *flags, str(corpus)], run)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
