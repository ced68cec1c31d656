"""What runs inside a build, be it a user's or a worker's. It needs only TVM, NumPy and Python 3.8.

`tunehub run` gives a build a copy of it under another name, so its imports are all relative.
"""

from .applying import apply
from .errors import TuneHubError

__all__ = ["TuneHubError", "apply"]
