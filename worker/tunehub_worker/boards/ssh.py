"""A board behind the system's `ssh`, so that the user's keys, config and host checks apply."""

import secrets
import shlex
import subprocess
from pathlib import Path

from tunehub_worker.runner import DeviceUnavailable

_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
)
_SECONDS = 120
_SSH_FAILED = 255
_FOLDER = '"${XDG_CACHE_HOME:-$HOME/.cache}/tunehub"'
# By the kernel's name and the programs' width, as a 64-bit kernel may run a 32-bit system.
_MACHINES = {
    "aarch64 64": "aarch64",
    "aarch64 32": "armv7l",
    "armv8l 32": "armv7l",
    "armv7l 32": "armv7l",
    "x86_64 64": "x86_64",
}


class Ssh:
    def __init__(self, destination: str) -> None:
        self._destination = destination

    def _command(self, script: str, *more_options: str) -> list[str]:
        """`sh` runs the script, whatever the login shell is. What is appended becomes its $1."""
        options = [f"-o{option}" for option in (*_OPTIONS, *more_options)]
        return ["ssh", "-T", *options, "--", self._destination, f"sh -c {shlex.quote(script)} sh"]

    def _run(self, script: str, advice: str, stdin: bytes = b"") -> str:
        """Gives the last line that it printed. A login script may print before it."""
        try:
            done = subprocess.run(
                self._command(script), input=stdin, capture_output=True, timeout=_SECONDS
            )
        except FileNotFoundError:
            raise DeviceUnavailable("No ssh is on PATH. Install openssh-client.") from None
        except subprocess.TimeoutExpired:
            raise DeviceUnavailable(f"{self._destination} is silent. Check its link.") from None
        if done.returncode == _SSH_FAILED:
            advice = f"`ssh {self._destination} true` must work with no question asked."
        if done.returncode:
            cause = " ".join(done.stderr.decode(errors="replace").split())[-500:].rstrip(".")
            raise DeviceUnavailable(f"Cannot use {self._destination}: {cause}. {advice}")
        return done.stdout.decode(errors="replace").strip().rpartition("\n")[2]

    def machine(self) -> str:
        needs = "--ssh needs Linux with glibc on aarch64, ARMv7 or x86-64. For others, use --rpc."
        found = self._run('echo; echo "$(uname -s) $(uname -m) $(getconf LONG_BIT)"', needs)
        if not (machine := _MACHINES.get(found.removeprefix("Linux "))):
            raise DeviceUnavailable(f"{self._destination} says that it is {found!r}. {needs}")
        return machine

    def install(self, agent: Path) -> None:
        """Copy the agent, unless the board has it. A copy that is cut short is not kept."""
        path, size = f"{_FOLDER}/{agent.name}", agent.stat().st_size
        advice = "Make room on the board, or set its XDG_CACHE_HOME to a writable folder."
        if self._run(f"echo; if [ -x {path} ]; then wc -c < {path}; fi", advice) != str(size):
            self._run(
                f"mkdir -p {_FOLDER} && cd {_FOLDER} && cat > part$$ && chmod 700 part$$ && "
                f'[ "$(wc -c < part$$)" -eq {size} ] && mv -f part$$ {agent.name} '
                "|| { rm -f part$$; exit 1; }",
                advice,
                agent.read_bytes(),
            )

    def agent_command(self, agent: Path) -> list[str]:
        """It is run in the worker's temporary folder, as a socket's path must be short."""
        # A login takes a dozen round trips, so sessions that follow each other share one.
        shared = "ControlMaster=auto", f"ControlPath=ssh-{secrets.token_hex(8)}", "ControlPersist=5"
        # The shell outlives the agent, so that the status tells a crash from a lost link.
        return self._command(f'{_FOLDER}/{agent.name} "$1"; exit $?', *shared)
