"""Results as figures, and as text."""

import json
from collections import Counter
from dataclasses import asdict


def totals(results):
    """The figures of each setting."""
    figures = {}
    for setting in dict.fromkeys(result.setting for result in results):
        own = [result for result in results if result.setting == setting]
        figures[setting] = {
            "tasks": len(own),
            "done": sum(result.verdict.done for result in own),
            "surplus": sum(len(result.verdict.surplus) for result in own),
            "repeated": sum(len(result.verdict.repeated) for result in own),
            "tokens": sum(result.tokens for result in own),
            "stops": dict(Counter(result.run["stop_reason"] for result in own).most_common()),
            "seconds": round(sum(result.seconds for result in own), 1),
        }
    return figures


def table(results):
    lines = [
        "| setting | done exactly | surplus writes | of which repeated | tokens | stop reasons | seconds |",
        "| --- | ---: | ---: | ---: | ---: | --- | ---: |",
    ]
    for setting, total in totals(results).items():
        stops = ", ".join(f"{count} {reason}" for reason, count in total["stops"].items())
        lines.append(
            f"| {setting} | {total['done']} of {total['tasks']} | {total['surplus']} | {total['repeated']} "
            f"| {total['tokens']:,} | {stops} | {total['seconds']:.0f} |"
        )
    return "\n".join(lines)


def as_json(results):
    tasks = [
        asdict(result) | {"task": result.task._asdict(), "done": result.verdict.done} for result in results
    ]
    return json.dumps({"settings": totals(results), "tasks": tasks}, indent=2)


def progress(result):
    verdict = result.verdict
    outcome = "done" if verdict.done else f"{len(verdict.missing)} missing, {len(verdict.surplus)} surplus"
    return (
        f"{result.setting}, {result.task.name}: {outcome} "
        f"({result.run['stop_reason']}, {result.tokens:,} tokens, {result.seconds:.0f} s)"
    )


def details(result):
    """Values are written as JSON, so that a model's control characters don't reach the terminal."""
    run = result.run
    lines = [("ask", result.task.ask)]
    for call in run["tool_calls"]:
        lines += [("call", [call["name"], call["arguments"]]), (f"  {call['status']}", call["result"])]
    lines += [("note", note) for note in run["notes"]]
    lines += [("error", run["error"])] if run.get("error") else []
    lines += [("answer", run["text"])]
    lines += [("missing", call) for call in result.verdict.missing]
    lines += [("surplus", call) for call in result.verdict.surplus]
    return "".join(f"  {label}: {json.dumps(value)}\n" for label, value in lines)
