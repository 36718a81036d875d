"""Builds the one result of all ranks from rank 0's steps, and from the ranks that were lost."""

import platform

from msgspec.structs import replace

from nodeproof.checks.comm.model import CommEvidence, CommPlan, CommResult, RankLoss
from nodeproof.checks.contract import Loss
from nodeproof.model.messages import Job
from nodeproof.model.report import Result, Skip


def merge(earlier: CommResult, update: CommResult) -> CommResult:
    whole, figures = earlier.evidence or CommEvidence(), earlier.measurements + update.measurements
    for name in CommEvidence.__struct_fields__:
        old, new = getattr(whole, name), getattr(update.evidence, name)
        setattr(whole, name, old + new if isinstance(old, list) else new or old)
    if any(one.repeated for one in update.evidence.matches):
        # A pair that was measured again replaces its figures.
        whole.matches = list({(m.rank, m.peer, m.buffer): m for m in whole.matches}.values())
        figures = list({(one.name, *one.params.items()): one for one in figures}.values())
    return replace(
        earlier,
        evidence=whole,
        measurements=figures,
        finished=earlier.finished or update.finished,
        duration_s=max(earlier.duration_s, update.duration_s),
    )


def lost(job: Job[CommPlan], loss: Loss) -> Result:
    rank = RankLoss(rank=loss.rank, host=platform.node(), trouble=loss.trouble)
    return job.result(evidence=CommEvidence(losses=[rank]))


def conclude(result: CommResult) -> Result:
    evidence = result.evidence or CommEvidence()
    # The ranks' own losses say more than their launcher does.
    trouble = None if evidence.losses or result.finished else result.trouble
    causes = [loss.trouble for loss in evidence.losses] or [*filter(None, [trouble])]
    is_optional = (result.plan.test, result.plan.backend) == ("check", "mpi")
    # An MPI that cannot start, or refuses a call within one node, says nothing of the hardware.
    refused = all(cause.kind == "error" for cause in causes) and not evidence.corruptions
    if is_optional and causes and not causes[0].was_told_to_end and (refused or not evidence.ranks):
        skip = Skip(check="comm", reason=f"MPI does not work here ({causes[0].detail})")
        return Result(check="comm", device="host", evidence=skip, finished=True)
    return replace(result, evidence=evidence, trouble=trouble)
