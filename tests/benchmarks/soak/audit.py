"""Holds the stored runs against what the callers were told and what the tools did."""

from tests.benchmarks.soak.jobs import EFFECTS, WRITES, answer_of

# The ends that the soak's faults can cause.
REASONS = {
    "waiting": {"approval", "outcome_unknown"},
    "completed": {"answered"},
    "incomplete": {"check_failed", "check_unverified"},
    "failed": {"incomplete_generation", "provider_error", "internal_error"},
    "cancelled": {"cancelled"},
}
MAX_MEBIBYTES_GAINED = 3


def findings(jobs, runs, world):
    yield from (f"{item} was written {count} times" for item, count in world.effects.items() if count > 1)
    for item, ids in world.sent.items():
        if len(set(ids)) > 1:
            yield f"{item} was sent under several operation ids: {ids}"
    for run_id in runs.keys() - {job.run_id for job in jobs}:
        yield f"no caller was told of {runs[run_id]}"
    listed = {call["arguments"].get("item") for run in runs.values() for call in run["tool_calls"]}
    yield from (f"{item} reached a tool and is in no run" for item in world.sent.keys() - listed)
    for job in jobs:
        if run := runs.get(job.run_id):
            faults = [
                *_of_run(job, run),
                *(f for call in run["tool_calls"] for f in _of_call(job, call, world)),
            ]
            yield from (f"job {job.number}: {fault}: {run}" for fault in faults)
        else:
            yield f"job {job.number}: its run {job.run_id} is lost"


def _of_run(job, run):
    reason, error = run["stop_reason"], (run["error"] or {}).get("message", "")
    if reason not in REASONS.get(run["status"], ()):
        yield "it has not stopped for a reason that fits"
    if (run["status"] == "failed" and not error) or (run["status"] == "incomplete" and not run["notes"]):
        yield "it doesn't say why it ended"
    if reason == "internal_error" and "interrupted 4 times" not in error:
        yield "the server broke"
    if reason == "answered" and run["text"] != answer_of(job.number):
        yield "its answer is wrong"
    if run != job.run:
        yield f"its caller was told {job.run}, but stored is"


def _of_call(job, call, world):
    status, item = call["status"], call["arguments"].get("item")
    if status == "running" or (status == "pending" and job.run and job.run["ended_at"]):
        yield f"{call['id']} is still {status}"
    if call["name"] not in EFFECTS:
        return
    if call["name"] == "pay" and item in world.sent and item not in job.approved:
        yield f"{item} was sent with no approval"
    if call["name"] in WRITES:
        if len(world.sent.get(item, ())) > 1 + job.retried[item]:
            yield f"{item} was sent again, and nobody said so"
        if status != "unknown" and (status == "succeeded") != (item in world.effects):
            yield f"{item} is {status}, and the ledger has it {world.effects[item]} times"


def growth(samples, callers):
    """The first half of the samples lets caches and pools fill. A pool holds up to a connection a caller."""
    (mebibytes, files), (last_mebibytes, last_files) = samples[len(samples) // 2 - 1], samples[-1]
    if last_mebibytes - mebibytes > MAX_MEBIBYTES_GAINED:
        yield f"memory grew from {mebibytes:.1f} to {last_mebibytes:.1f} MiB"
    if last_files - files > callers:
        yield f"open files grew from {files} to {last_files}"
