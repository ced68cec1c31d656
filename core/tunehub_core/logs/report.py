"""What came of an import. The models are public: fields may only be added."""

from pydantic import BaseModel, Field

_LINES_LISTED = 1000
_MESSAGES_LISTED = 50
_OTHERS = "Further causes of this kind. Mend those that are listed, and import the log again."


class Unusable(Exception):
    """A line gives no record."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class SkippedLines(BaseModel):
    """The lines that were left out for one cause."""

    reason: str = Field(
        description="`blank`, `cut_off`, `damaged`, `failed`, `cost`, `format`, `target`, "
        "`workload`, `config`, `device` or `refused`. Others may be added."
    )
    message: str
    count: int
    lines: list[int] = Field(description=f"The first {_LINES_LISTED}, counted from 1.")


class RefusedRecord(BaseModel):
    operator: str
    template: str
    reason: str


class ImportReport(BaseModel):
    records: int = Field(0, description="How many good records the log has.")
    new: int = Field(0, description="Those of them that changed the store.")
    mended: int = Field(0, description="Those that were given a knob which TVM has gained since.")
    devices: dict[str, int] = Field({}, description="The good records, by device.")
    skipped: list[SkippedLines] = []
    pulled: int = Field(0, description="The good ones that `tunehub log pull` wrote.")
    held: int = Field(0, description="The new ones that are not served until a worker built them.")
    refused: list[RefusedRecord] = Field(
        [], description="Its devices' refused records, where a client has waited for the builds."
    )


class ImportStatus(BaseModel):
    """What has become of the records that were imported for a device."""

    held: int = Field(description="The keys whose best record a live worker is about to build.")
    waiting: int = Field(description="The keys that are not served until such a worker comes.")
    refused: list[RefusedRecord] = Field(description="The last 100 that will not be served.")


def _group(report: ImportReport, reason: str, message: str) -> SkippedLines:
    for text in (message, _OTHERS):
        for group in report.skipped:
            if (group.reason, group.message) == (reason, text):
                return group
        if len(report.skipped) < _MESSAGES_LISTED:
            break
    report.skipped.append(SkippedLines(reason=reason, message=text, count=0, lines=[]))
    return report.skipped[-1]


def skip(report: ImportReport, line: int, why: Unusable) -> None:
    group = _group(report, why.reason, str(why))
    group.count += 1
    if len(group.lines) < _LINES_LISTED:
        group.lines.append(line)


def extend(report: ImportReport, part: ImportReport, lines_before: int) -> None:
    """Add the report of a later piece of the same log."""
    report.records += part.records
    report.new += part.new
    report.pulled += part.pulled
    report.held += part.held
    report.mended += part.mended
    for device, count in part.devices.items():
        report.devices[device] = report.devices.get(device, 0) + count
    for skipped in part.skipped:
        group = _group(report, skipped.reason, skipped.message)
        group.count += skipped.count
        room = _LINES_LISTED - len(group.lines)
        group.lines += [line + lines_before for line in skipped.lines[:room]]
