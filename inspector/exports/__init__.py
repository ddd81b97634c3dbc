"""Exports: `tables` builds the rows, `writers` stores them, and `libraries` writes other libraries' formats."""
