"""What runs inside the user's build. It needs nothing but TVM, and Python 3.8.

This folder is also installed by itself, as `tunehub_apply`, so its imports are all relative.
"""

from .errors import TuneHubError
from .standalone import apply

__all__ = ["TuneHubError", "apply"]
