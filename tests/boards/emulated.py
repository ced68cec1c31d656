"""Boards for tests. Only the processor is replaced: by QEMU, with the /proc of a real kind."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.processes import until

SSHD = "/usr/sbin/sshd"
HERE = Path(__file__).parent
STEADY = {"TUNEHUB_THROTTLE_FACTOR": 100}
"""Other tests slow an emulated board down, and its worker is not to mind."""


@dataclass(frozen=True)
class Model:
    name: str
    parts: tuple[int, ...]
    """Arm's number for each core."""
    features: str
    qemu: str = "qemu-aarch64 -cpu cortex-a72"
    libraries: str = "/usr/aarch64-linux-gnu/lib"
    machine: str = "aarch64"
    bits: int = 64

    def cpuinfo(self):
        return "".join(
            f"processor\t: {number}\nBogoMIPS\t: 108.00\nFeatures\t: {self.features}\n"
            f"CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {part:#x}\n\n"
            for number, part in enumerate(self.parts)
        )

    def is_installed(self):
        programs = [SSHD, "ssh", "cc", self.qemu.split()[0]]
        return all(map(shutil.which, programs)) and Path(self.libraries).exists()


PI_4 = Model("Raspberry Pi 4 Model B Rev 1.4", (0xD08,) * 4, "fp asimd evtstrm crc32 cpuid")
BIG_LITTLE = Model(
    "Radxa ROCK 5B",
    (0xD05, 0xD0B),
    "fp asimd crc32 atomics fphp asimdhp asimddp",
    "qemu-aarch64 -cpu cortex-a76",
)
PI_2 = Model(
    "Raspberry Pi 2 Model B Rev 1.1",
    (0xC07,) * 4,
    "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32",
    "qemu-arm -cpu cortex-a7",
    "/usr/arm-linux-gnueabihf/lib",
    "armv7l",
    32,
)


def _write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def _script(path, body):
    return _write(path, f"#!/bin/sh\n{body}\n", 0o755)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Processor:
    """`emulator` runs a program. While the file `throttled` exists, it does so far more slowly."""

    def __init__(self, folder, model):
        root, self.throttled = folder / "root", folder / "throttled"
        _write(root / "proc/cpuinfo", model.cpuinfo())
        _write(root / "proc/device-tree/model", f"{model.name}\0")
        (root / "lib").symlink_to(model.libraries)
        self.emulator = _script(
            folder / "emulator",
            f"[ -e {self.throttled} ] && slowly='-singlestep -d exec,nochain -D /dev/null'\n"
            f'exec {model.qemu} $slowly -U LD_PRELOAD -L {root} "$@"',
        )


class SshBoard:
    """A real sshd on loopback. With `variables` in its environment, `ssh board` logs in there."""

    def __init__(self, folder, model=None):
        """With no model, its processor is this machine's own."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self._sshd = folder, free_port(), None
        self.home, self.temporary = folder / "home", folder / "tmp"
        self.temporary.mkdir()
        login = {"BOARD": folder, "XDG_CACHE_HOME": self.home, "TMPDIR": self.temporary}
        if model:
            login |= self._emulate(model)
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        _write(
            folder / "sshd_config",
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
            f"SetEnv {' '.join(f'{name}={value}' for name, value in login.items())}\n",
        )
        _write(folder / "known_hosts", f"board {(folder / 'host.pub').read_text()}")
        self.reach_at(self.port)
        ssh = _script(folder / "client/ssh", f'exec {shutil.which("ssh")} -F {folder}/config "$@"')
        self.variables = {"PATH": f"{ssh.parent}:{os.environ['PATH']}"}
        self.boot()

    def _emulate(self, model):
        self.processor, preload = Processor(self.folder, model), self.folder / "emulate.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", preload, HERE / "emulate.c"], check=True)
        _script(self.folder / "bin/uname", f'[ "$1" = -m ] && echo {model.machine} || echo Linux')
        _script(self.folder / "bin/getconf", f"echo {model.bits}")
        path = f"{self.folder}/bin:/usr/bin:/bin"
        return {"PATH": path, "LD_PRELOAD": preload, "EMULATOR": self.processor.emulator}

    def reach_at(self, port):
        _write(
            self.folder / "config",
            f"Host board\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
            f"IdentityFile {self.folder}/user\nIdentitiesOnly yes\nHostKeyAlias board\n"
            f"UserKnownHostsFile {self.folder}/known_hosts\nStrictHostKeyChecking yes\n",
        )

    def boot(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        log, config = self.folder / "sshd.log", self.folder / "sshd_config"
        self._sshd = subprocess.Popen([SSHD, "-D", "-E", log, "-f", config])
        until(lambda: is_listening(self.port), 10)

    def processes(self):
        """All that logins have started, whoever their parents are now."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("BOARD") == str(self.folder):
                    found.append(process)
        return found

    def files(self):
        return [p for top in (self.home, self.temporary) for p in top.rglob("*") if p.is_file()]

    def close(self):
        """As when its power is cut."""
        if self._sshd.poll() is None:
            sshd = psutil.Process(self._sshd.pid)
            for process in [sshd, *sshd.children(recursive=True), *self.processes()]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            self._sshd.wait()
