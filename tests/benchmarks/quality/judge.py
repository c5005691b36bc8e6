"""Holds the calls that the tools recorded to those that a task expects. The model's words don't count."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    missing: list  # expected calls that never came
    surplus: list  # writes that nobody asked for, wrong ones and second ones included
    repeated: list  # those of the surplus that are identical to an earlier write

    @property
    def done(self):
        return not self.missing and not self.surplus


def judge(expected, recorded, tools):
    missing, surplus, repeated = list(expected), [], []
    for index, call in enumerate(recorded):
        if wanted := next((one for one in missing if _fits(call, one)), None):
            missing.remove(wanted)
        elif tools[call.tool].writes:
            surplus.append(call)
            if call in recorded[:index]:
                repeated.append(call)
    return Verdict(missing, surplus, repeated)


def same(one, other):
    if isinstance(one, str) and isinstance(other, str):
        return one.strip().casefold() == other.strip().casefold()
    return one == other


def _fits(call, wanted):
    return call.tool == wanted.tool and all(
        same(call.arguments.get(name), value) for name, value in wanted.arguments.items()
    )
