"""The worker: takes rounds from RQ and measures on one device. Private to TuneHub."""

import tunehub_core  # noqa: F401 - it says where tunehub_apply is
