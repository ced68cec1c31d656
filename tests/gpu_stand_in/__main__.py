import os
import sys
from pathlib import Path

from tests.gpu_stand_in import MI50, RTX_3090, Gpu, build

kind, place, *command = sys.argv[1:]
folder = Path(place).absolute()
folder.mkdir(parents=True, exist_ok=True)
gpu = Gpu(RTX_3090 if kind == "cuda" else MI50, build(kind, folder), folder)
os.execvpe(command[0], command, os.environ | gpu.variables)
