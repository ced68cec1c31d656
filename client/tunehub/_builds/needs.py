"""What a command's builds need to have tuned, as one job for each engine and target."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from tunehub._builds.hooked import Outcome
from tunehub_apply.relax_builds.host import Workload
from tunehub_core.build_output import read_build_output
from tunehub_core.errors import InputError, describe_invalid
from tunehub_core.messages import NamedWorkload
from tunehub_core.operators import Operator
from tunehub_core.targets import Target, parse_target

_OPERATOR: TypeAdapter[Operator] = TypeAdapter(Operator)


@dataclass
class Needs:
    fallbacks: dict[str, str | None] = field(default_factory=dict)
    """By each operator's label, why it cannot be tuned, or None if it can."""
    jobs: list[dict[str, object]] = field(default_factory=list)
    """The fields of each job's request that the build decides."""


def _add_relay(needs: Needs, outcome: Outcome, target: Target | None, again: bool) -> None:
    # TVM names an operator again in its new layout, and for each of its templates.
    findings = map(NamedWorkload.of, read_build_output(outcome.fallbacks).findings)
    fallbacks = {workload.label: workload.reason for workload in findings}
    needs.fallbacks |= fallbacks
    if None in fallbacks.values() or (again and outcome.workloads):
        reading = read_build_output(outcome.workloads if again else outcome.fallbacks, target)
        named = [NamedWorkload.of(finding) for finding in reading.findings]
        needs.jobs.append({"engine": "autotvm", "named_workloads": named})


def _read(workload: Workload) -> NamedWorkload:
    try:
        operator = _OPERATOR.validate_python(workload)
    except ValidationError as error:
        shapes = ",".join("x".join(map(str, workload[name])) for name in ("input", "weight"))
        reason = describe_invalid(error.errors())
        return NamedWorkload(line=0, label=f"{workload['op']}:{shapes}", reason=reason)
    return NamedWorkload(line=0, label=operator.label, operator=operator)


def _add_relax(needs: Needs, outcome: Outcome, target: Target | None, again: bool) -> None:
    jobs: dict[tuple[str, str], dict[str, Operator]] = {}
    for build in outcome.relax_builds:
        for workload in build.workloads:
            named, has_no_record = _read(workload), workload in build.fallbacks
            try:
                job = build.engine, str(target or parse_target(build.target))
            except InputError as error:
                named.reason = str(error)
            if has_no_record:
                needs.fallbacks[named.label] = named.reason
            if named.operator and not named.reason and (has_no_record or again):
                jobs.setdefault(job, {})[named.label] = named.operator
    for (engine, spelt), operators in jobs.items():
        needs.jobs.append({"engine": engine, "target": spelt, "workloads": [*operators.values()]})


def needs_of(outcome: Outcome, target: Target | None, again: bool) -> Needs:
    """`target` replaces the builds' own. With `again`, the jobs also have what has a record."""
    needs = Needs()
    _add_relay(needs, outcome, target, again)
    _add_relax(needs, outcome, target, again)
    return needs
