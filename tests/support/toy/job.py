"""The toy check's worker. With TOY_GARBLES set, every file comes back wrong."""

import os
import random
import tempfile
import time

from nodeproof.checks.jobs import Reporter, Sampler
from nodeproof.model.messages import Job, Send
from nodeproof.model.report import Measurement

from . import ToyEvidence, ToyPlan


def run(job: Job[ToyPlan], send: Send) -> None:
    reporter, evidence = Reporter(job, send), ToyEvidence()

    def round_trip(number: int) -> float:
        data, began = random.Random(number).randbytes(job.plan.size_bytes), time.perf_counter()
        with tempfile.TemporaryFile(dir=job.subjects[0], buffering=0) as file:
            file.write(data[::-1] if "TOY_GARBLES" in os.environ else data)
            evidence.wrong_files += os.pread(file.fileno(), len(data), 0) != data
        return 1000 * (time.perf_counter() - began)

    latency = Measurement.timed("latency", "ms", Sampler(3, 3).run(round_trip), {})
    reporter.update(evidence, [latency], finished=True)
