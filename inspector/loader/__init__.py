"""Turn a source into a Dataset. docs/architecture.md traces a load, and defines item, cell, stretch and other terms."""
