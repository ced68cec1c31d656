"""Reads which kinds of core a board has from its /proc/cpuinfo."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

# LLVM's names, by the maker's and the part's number. Qualcomm renumbers Arm's cores.
_CORES = {
    0x41: {
        0xB76: "arm1176jzf-s",
        0xC05: "cortex-a5",
        0xC07: "cortex-a7",
        0xC08: "cortex-a8",
        0xC09: "cortex-a9",
        0xC0D: "cortex-a17",
        0xC0E: "cortex-a17",
        0xC0F: "cortex-a15",
        0xD03: "cortex-a53",
        0xD04: "cortex-a35",
        0xD05: "cortex-a55",
        0xD07: "cortex-a57",
        0xD08: "cortex-a72",
        0xD09: "cortex-a73",
        0xD0A: "cortex-a75",
        0xD0B: "cortex-a76",
        0xD0C: "neoverse-n1",
        0xD0D: "cortex-a77",
        0xD40: "neoverse-v1",
        0xD41: "cortex-a78",
        0xD42: "cortex-a78ae",
        0xD44: "cortex-x1",
        0xD46: "cortex-a510",
        0xD47: "cortex-a710",
        0xD48: "cortex-x2",
        0xD49: "neoverse-n2",
        0xD4B: "cortex-a78c",
        0xD4D: "cortex-a715",
        0xD4E: "cortex-x3",
        0xD4F: "neoverse-v2",
        0xD80: "cortex-a520",
        0xD81: "cortex-a720",
        0xD82: "cortex-x4",
    },
    0x4E: {0x004: "carmel"},
    0x51: {
        0x800: "cortex-a73",
        0x801: "cortex-a53",
        0x802: "cortex-a75",
        0x803: "cortex-a55",
        0x804: "cortex-a76",
        0x805: "cortex-a55",
    },
}


@dataclass
class Cluster:
    """The cores of one kind."""

    name: str
    flags: set[str]
    cores: list[int] = field(default_factory=list)


def _name(fields: dict[str, str]) -> str:
    if "CPU part" not in fields:
        return fields.get("model name", "unknown")
    maker, part = int(fields.get("CPU implementer", "0"), 16), int(fields["CPU part"], 16)
    return _CORES.get(maker, {}).get(part, f"part-{maker:x}-{part:x}")


def clusters(text: str) -> list[Cluster]:
    """In the order of their first cores."""
    _, *sections = re.split(r"^processor\s*: *(\d+)$", text, flags=re.MULTILINE)
    described = [
        dict(re.findall(r"^(\w[\w ]*?)[ \t]*: *(.*)$", section, re.MULTILINE))
        for section in sections[1::2]
    ]
    found: dict[str, Cluster] = {}
    for number, own in zip(sections[::2], described):
        # Old Arm kernels describe all cores once, after the last.
        fields = own if own.keys() & {"Features", "flags"} else described[-1]
        name, flags = _name(fields), fields.get("Features") or fields.get("flags", "")
        found.setdefault(name, Cluster(name, set(flags.split()))).cores.append(int(number))
    return list(found.values())
