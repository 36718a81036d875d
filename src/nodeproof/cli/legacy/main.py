"""Runs `cuda_memtest`."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from nodeproof.cli import signals
from nodeproof.cli.entry import LEGACY_PREFIX, guarded, run_program

# A script that an earlier release installed starts here, and not in `start`.
with guarded(LEGACY_PREFIX):
    from msgspec import structs

    from nodeproof.checks import memtest
    from nodeproof.checks.memtest.plan import jobs_for
    from nodeproof.cli.legacy.flags import Flags, parse
    from nodeproof.cli.legacy.transcript import Transcript
    from nodeproof.cli.output import writing_to_stdout
    from nodeproof.cli.running import stop_on_signals
    from nodeproof.devices.selection import Selection, Surveyed, select
    from nodeproof.model.hardware import DeviceInfo, Unusable
    from nodeproof.model.messages import Read, Stage
    from nodeproof.model.report import (
        EXIT_CODES,
        Finding,
        Report,
        Result,
        Verdict,
        findings_worst_first,
    )
    from nodeproof.model.version import VERSION
    from nodeproof.runner.options import Options
    from nodeproof.runner.session import Session
    from nodeproof.system import nvidia

_TIMEOUT_S = 60
_BAD_VERDICTS: tuple[Verdict, ...] = ("fail", "incomplete")


def _choose(names: Sequence[str], surveyed: Surveyed, index: int | None) -> Selection:
    """Never the host in place of a GPU."""
    found = select(names, surveyed, host_beside_gpus=False)
    devices = [device for device in found.devices if names or device.is_gpu]
    lost = [gpu for gpu in found.unusable if gpu.ours]
    if index is not None and index < len(devices):
        return Selection([devices[index]], [])
    if index is None and devices:
        return Selection(devices, lost)
    reason = (
        f"there is no GPU {index}, only 0 to {len(devices) - 1}" if devices else "no GPUs found"
    )
    cure = "'nodeproof devices' shows what is here."
    return Selection([], lost or [Unusable(device="", reason=reason, cure=cure)])


def _is_news(flags: Flags, result: Result, finding: Finding) -> bool:
    """Whether a finding stands against the run. A signal is how an endless run ends."""
    whole_pass = memtest.CHECK.can_read(result) and result.evidence.passes > 0
    expected_end = finding.code == "run.interrupted" and flags.num_passes is None and whole_pass
    return finding.severity != "info" and not expected_end


def _conclude(flags: Flags, report: Report, transcript: Transcript) -> int:
    news = [pair for pair in findings_worst_first(report) if _is_news(flags, *pair)]
    for result, finding in news:
        told = finding.severity == "incomplete" and result.device in transcript.already_told
        if not told and finding.code not in ("memory.mismatch", "run.halted"):
            label = "WARNING" if finding.severity == "warn" else "ERROR"
            where = "" if result.device in ("", *transcript.indices) else f"{result.device}: "
            transcript.complain(
                f"{label}: {where}{finding.message} {finding.action}", result.device
            )
    if transcript.mailer:
        transcript.mailer.finish()
    severities = {finding.severity for _, finding in news}
    code = next((EXIT_CODES[worst] for worst in _BAD_VERDICTS if worst in severities), 0)
    # Parsers take this line to mean that the tests ran to their end.
    if not code or (code == 1 and not flags.exit_on_error):
        transcript.plain("main thread: Program exits")
    return code


def _run(flags: Flags) -> int:
    signals.interrupt()
    transcript = Transcript(flags)
    options = replace(Options.parse(None, None, _TIMEOUT_S), observe=transcript)
    stop_on_signals(options.stop)
    transcript.say(f"Running cuda memtest, version 1.2.3 (nodeproof {VERSION})")
    for notice in flags.notices:
        transcript.plain(notice)
    if banner := nvidia.driver_banner():
        transcript.say(banner)

    def planner(devices: Sequence[DeviceInfo]) -> list[Stage]:
        numbered = enumerate(devices, start=flags.device or 0)
        transcript.indices = {device.name: index for index, device in numbered}
        transcript.introduce(devices)
        narration = 2 if flags.verbose >= 2 else 1
        jobs = jobs_for(flags.plan(), devices, options.seed)
        watch = (
            []
            if flags.monitor_temp is None
            else [Read("sensors", tuple(devices), max(1, flags.monitor_temp))]
        )
        return [[*watch, *(structs.replace(job, narration=narration) for job in jobs)]]

    def choose(names: Sequence[str], surveyed: Surveyed) -> Selection:
        chosen = _choose(names, surveyed, flags.device)
        for gpu in chosen.unusable:
            transcript.unusable(gpu)
        return chosen

    return _conclude(
        flags, Session("memtest", ["memtest"], options, choose).run(planner), transcript
    )


def _answer_or_run() -> int:
    flags = parse(sys.argv[1:])
    if not flags.answer:
        return _run(flags)
    with writing_to_stdout():
        print(flags.answer)
    return 0


def main() -> None:
    run_program(_answer_or_run, prefix=LEGACY_PREFIX)


if __name__ == "__main__":
    main()
