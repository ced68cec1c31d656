"""What the client, the server and the worker share. Private to TuneHub."""

import sys
from pathlib import Path

# TuneHub's wheel has its `tunehub_apply` in here. If that lay beside this package, it would share
# its files with the wheel of `apply/`, and removing or upgrading either would break the other.
if (_bundled := Path(__file__).with_name("bundled")).is_dir():
    sys.path.insert(0, str(_bundled))
