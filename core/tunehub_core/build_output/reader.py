"""Reads build output: every message becomes a finding or a remark, and repeats are dropped."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from tunehub_core import limits
from tunehub_core.build_output import advice
from tunehub_core.build_output.blocks import text_blocks
from tunehub_core.build_output.cleaning import clean
from tunehub_core.build_output.findings import Finding, Reading, Remark, finding_of
from tunehub_core.build_output.legacy import is_legacy
from tunehub_core.build_output.literals import parse_tuple, tuple_body
from tunehub_core.build_output.messages import Form, Message, find_messages
from tunehub_core.build_output.printed_targets import mend_target
from tunehub_core.build_output.rewritten_keys import original_key
from tunehub_core.errors import InputError
from tunehub_core.operators.backends import backend_of
from tunehub_core.targets import Target

MOST_FINDINGS = 5 * limits.WORKLOADS_PER_JOB
MOST_REMARKS = 100
"""For each kind of remark that can be about any number of lines."""
_MOST_REMEMBERED = 4 * MOST_FINDINGS

_TENSOR = re.compile(r"TENSOR|\d, ?'?(?:float|u?int)\d")
_OLD_FLAG = re.compile(r"-(?:link-params|system-lib|runtime|executor|unpacked-api|interface-api)")


class _Reader:
    def __init__(self, target: Target | None) -> None:
        self._asked = target
        self._findings: dict[Hashable, Finding] = {}
        self._only_rewritten: set[Hashable] = set()
        self._seen: set[int] = set()  # Hashes, as a message can have kilobytes.
        self._cut_lines: dict[int, None] = {}
        self._first_lines: dict[Form, int] = {}
        self._advice: dict[str, int | None] = {}

    def advise(self, message: str, line: int | None = None) -> None:
        if len(self._advice) < MOST_REMARKS or line is None:
            self._advice.setdefault(message, line)

    def take(self, message: Message) -> None:
        if message.form in advice.WITHOUT_WORKLOADS:
            self._first_lines.setdefault(message.form, message.line)
            return
        body = tuple_body(message.workload or "")
        if (seen := hash((message.target, body))) in self._seen:
            return
        # Other programs print `key=(` too.
        if message.form is Form.FRAGMENT and not _TENSOR.search(body or message.workload or ""):
            return
        if body is None:
            if len(self._cut_lines) <= MOST_REMARKS:
                self._cut_lines[message.line] = None
            return
        if len(self._seen) >= _MOST_REMEMBERED:
            self._seen.clear()
        self._seen.add(seen)
        self._add(message, parse_tuple(body), mend_target(message.target or "", body))

    def _add(self, message: Message, printed: list[Any], printed_target: str) -> None:
        finding = finding_of(message.line, printed, printed_target, self._asked)
        identity = (repr(finding.key), finding.target)
        is_rewritten = original_key(printed) != printed
        if known := self._findings.get(identity):
            if not is_rewritten:
                self._only_rewritten.discard(identity)
            if finding.operator and not known.operator:
                self._findings[identity] = finding
            elif finding.printed_key and not known.printed_key:
                self._findings[identity] = replace(known, printed_key=finding.printed_key)
            return
        if len(self._findings) >= MOST_FINDINGS:
            raise InputError(advice.TOO_MANY.format(what="workloads", limit=MOST_FINDINGS))
        self._findings[identity] = finding
        if finding.operator:
            if is_rewritten:
                self._only_rewritten.add(identity)
            self._advise_on(finding, message.form, is_legacy(printed))
            if "arm_cpu" in printed_target and self._asked and backend_of(self._asked) == "x86":
                self.advise(advice.ARM_TO_X86)

    def _advise_on(self, finding: Finding, form: Form, legacy: bool) -> None:
        if legacy:
            self.advise(advice.LEGACY)
        elif form is Form.WARNING and finding.key[0] == "dense_pack.x86":  # as TVM 0.7 prints it
            self.advise(advice.GAINED_KNOB, finding.line)
        elif finding.printed_key and finding.printed_key[0] == "dense.rocm":
            self.advise(advice.NO_KNOBS)
        if finding.printed_target and _OLD_FLAG.search(finding.printed_target):
            self.advise(advice.OLD_FLAGS.format(target=finding.printed_target), finding.line)
        on_x86 = (target := finding.target) and backend_of(target) == "x86"
        if target and on_x86 and not (target.get("mcpu") or target.get("mattr")):
            self.advise(advice.BARE_LLVM)

    def finish(self) -> Reading:
        if len(self._cut_lines) > MOST_REMARKS:
            self._cut_lines.popitem()
            self.advise(advice.TOO_MANY.format(what="cut-off messages", limit=MOST_REMARKS))
        if self._findings:
            self._first_lines.pop(Form.SUMMARY, None)
            self._first_lines.pop(Form.LOG, None)
        rewritten = sorted({self._findings[identity].line for identity in self._only_rewritten})
        said = [
            *((line, advice.CUT_OFF.format(line=line)) for line in self._cut_lines),
            *((line, advice.ONLY_REWRITTEN.format(line=line)) for line in rewritten[:1]),
            *((line, advice.WITHOUT_WORKLOADS[form]) for form, line in self._first_lines.items()),
            *((line, message) for message, line in self._advice.items()),
        ]
        remarks = [Remark(line=line, message=message) for line, message in said]
        if not remarks and not self._findings:
            remarks.append(Remark(message=advice.NOTHING))
        remarks.sort(key=lambda remark: (remark.line is None, remark.line or 0))
        return Reading(list(self._findings.values()), remarks)


def read_build_output(source: str | Iterable[bytes], target: Target | None = None) -> Reading:
    """Read text, or chunks of bytes in any common encoding, in flat memory. No text makes it raise.

    `target` overrides the text's own targets, and fills in where the text has none.
    """
    return read_blocks(text_blocks(source), target)


def read_blocks(blocks: Iterable[str], target: Target | None) -> Reading:
    reader = _Reader(target)
    try:
        for message in find_messages(map(clean, blocks)):
            reader.take(message)
    except InputError as error:
        reader.advise(str(error))
    return reader.finish()
