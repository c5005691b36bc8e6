"""Compares what was found with the labels."""

from collections import Counter

from presetd.masking.detect import KINDS, Detector

TARGET, WITH_TARGET = 0.99, ("email", "iban", "card")


def score(texts, regions):
    """Counts for each kind, and the mistakes. A value counts as found only if all of it is hidden."""
    detector, mistakes = Detector(KINDS, regions, [], []), []
    counts = {kind: Counter() for kind in KINDS}
    for text, values in texts:
        found = detector.find(text)
        hidden = {at for start, end, _ in found for at in range(start, end)}
        for start, end, kind in values:
            is_found = all(at in hidden for at in range(start, end) if text[at].isalnum())
            counts[kind].update(values=1, found=is_found, exact=(start, end, kind) in found)
            if not is_found:
                mistakes.append(f"missed {kind} {text[start:end]!r} in {text!r}")
        for start, end, kind in found:
            if not any(start < value[1] and value[0] < end for value in values):
                counts[kind].update(false=1)
                mistakes.append(f"false {kind} {text[start:end]!r} in {text!r}")
    return counts, mistakes


def meets_target(counts):
    return all(counts[kind]["found"] >= TARGET * counts[kind]["values"] for kind in WITH_TARGET)
