"""The server: routes, the store and the scheduler. Private to TuneHub."""

import tunehub_core  # noqa: F401 - it says where tunehub_apply is
