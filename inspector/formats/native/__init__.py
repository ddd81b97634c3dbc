"""Our own exports, which reopen with no options."""
