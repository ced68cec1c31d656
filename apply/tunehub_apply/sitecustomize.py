"""Python runs this at its start, as `tunehub run` puts a copy first on PYTHONPATH.

A build can start a Python of any age, so nothing here needs a recent one.
"""

import importlib
import os
import sys

if __name__ == "sitecustomize":
    _folder = os.path.dirname(__file__)  # noqa: PTH120
    if sys.version_info >= (3, 8):  # noqa: UP036
        importlib.import_module("_tunehub_hook.hook").start(_folder)

    # Python runs only the first module of this name, so the user's own is ours to run.
    sys.path[:] = [entry for entry in sys.path if entry != _folder]
    _ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _ours)
