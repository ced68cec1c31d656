"""What has become of the records that were imported for a device."""

from tunehub_core.logs.report import ImportStatus, RefusedRecord
from tunehub_server.reports.library_search import describe
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.store import devices, imports, unbuilt
from tunehub_server.store.database import Db

_REFUSALS_LISTED = 100


def import_status(db: Db, device: str, fleet: Fleet) -> ImportStatus:
    refused = [
        RefusedRecord(
            operator=describe(row.operator, row.key).label, template=row.template, reason=row.why
        )
        for row in imports.refused(db, devices.named(db, device).name, _REFUSALS_LISTED)
    ]
    builders, counts = fleet.import_checkers().values(), unbuilt.held_by_target(db, device)
    in_hand = sum(
        count
        for target, count in counts.items()
        if any(unbuilt.can_build(builder, device, target) for builder in builders)
    )
    return ImportStatus(held=in_hand, waiting=sum(counts.values()) - in_hand, refused=refused)
