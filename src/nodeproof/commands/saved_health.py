"""Judges files from a node that is out of reach."""

from nodeproof.checks.health.results import results_of
from nodeproof.checks.health.sources import kernel_log, smi
from nodeproof.model.hardware import Host
from nodeproof.model.health import Health
from nodeproof.model.report import Report
from nodeproof.model.version import VERSION
from nodeproof.reports import judge
from nodeproof.runner.options import Options


def of_files(smi_file: str | None, log_file: str | None, options: Options) -> Report:
    """Nothing of this machine goes into it."""
    health = Health(
        gpus=[] if smi_file is None else [smi.read_file(smi_file)],
        log=None if log_file is None else kernel_log.read_file(log_file),
    )
    # A dump that was cut off does not show that GPUs are missing.
    is_counted = health.gpus and not health.gpus[0].partial
    return judge(
        Report(
            verdict="incomplete",
            host=Host(name=f"the node of {smi_file or log_file}"),
            command="health",
            version=VERSION,
            strict=options.strict,
            limits=options.limits,
            gpu_count=len(health.gpus[0].gpus) if is_counted else None,
            health=health,
            results=results_of(health, []),
        )
    )
