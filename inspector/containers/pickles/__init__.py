"""The restricted unpickler. `machine` parses bytes to inert records, and the other modules extract their data."""
