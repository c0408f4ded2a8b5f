"""First come, first served, and EASY backfill, on one pool of CPUs. It shares no code with the policy."""

import math


def starts(jobs, cpus, backfill):
    """The start time of each job, by line. Jobs are in order of submit time and never overrun."""
    started = {}
    running = []
    queue = []
    arrivals = list(jobs)

    def free():
        return cpus - sum(job.pods for job in running)

    def start(job):
        started[job.line] = now
        queue.remove(job)
        running.append(job)

    def spare_at(time):
        """CPUs left beside the first job of the queue, by what the running jobs declare."""
        busy = sum(job.pods for job in running if started[job.line] + job.max_runtime > time)
        return cpus - busy - queue[0].pods

    while arrivals or running:
        ends = [started[job.line] + job.runtime for job in running]
        now = min([arrivals[0].submit if arrivals else math.inf, *ends])
        running[:] = [job for job, end in zip(running, ends, strict=True) if end > now]
        while arrivals and arrivals[0].submit <= now:
            queue.append(arrivals.pop(0))
        while queue and queue[0].pods <= free():
            start(queue[0])
        if queue and backfill:
            declared_ends = sorted(started[job.line] + job.max_runtime for job in running)
            reserved = next(end for end in declared_ends if spare_at(end) >= 0)
            for job in queue[1:]:
                if job.pods <= free() and (now + job.max_runtime <= reserved or job.pods <= spare_at(reserved)):
                    start(job)
    return started
