"""Open files are shared and bounded, so that a dataset of thousands of files does not run out of descriptors."""

import atexit
import os

from inspector.core.cache import SharedCache

MAX_HANDLES = 64  # macOS allows a process 256 descriptors by default

HANDLES = SharedCache(MAX_HANDLES)  # a handle is only dropped, and closes once no thread is reading from it
atexit.register(HANDLES.clear)  # HDF5 would otherwise close its files after Python has gone
if hasattr(os, "register_at_fork"):  # a child would share each file's position with its parent
    os.register_at_fork(after_in_child=HANDLES.clear)
