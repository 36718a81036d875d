"""Builds each device's result from the steps of one worker, or of several in turn."""

from msgspec.structs import replace

from nodeproof.checks.contract import Loss
from nodeproof.checks.links.model import LinksEvidence, LinksPlan, LinksResult, LostStep, keeper
from nodeproof.model.messages import Job
from nodeproof.model.report import Result


def merge(earlier: LinksResult, update: LinksResult) -> LinksResult:
    whole, part = earlier.evidence or LinksEvidence(), update.evidence
    # A fresh worker describes paths again, and a diagnosis adds to its damage.
    known = {(path.source, path.target) for path in whole.paths}
    whole.paths += [path for path in part.paths if (path.source, path.target) not in known]
    diagnosed = [replace(damage, staged_intact=None) for damage in part.damage]
    whole.damage = [old for old in whole.damage if old not in diagnosed] + part.damage
    whole.transfers += part.transfers
    whole.losses += part.losses
    whole.environment |= part.environment
    earlier.measurements += update.measurements
    duration_s = max(earlier.duration_s, update.duration_s)
    return replace(earlier, evidence=whole, finished=update.finished, duration_s=duration_s)


def lost(job: Job[LinksPlan], loss: Loss) -> Result:
    assert loss.attempt
    step = LostStep(ends=loss.attempt.ends, step=loss.attempt.step, trouble=loss.trouble)
    return job.result(keeper(step.ends, job.subject_names), evidence=LinksEvidence(losses=[step]))
