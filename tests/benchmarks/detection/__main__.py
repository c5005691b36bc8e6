"""How much personal data `mask` finds, how often it is wrong, and what hostile text costs."""

import argparse
import json
import sys
import threading
import time
from pathlib import Path

from presetd.masking.detect import KINDS, Detector
from tests.benchmarks.detection.hostile import HOSTILE, hostile
from tests.benchmarks.detection.score import meets_target, score
from tests.benchmarks.detection.texts import REGIONS, Text, texts

PRESIDIO = {"EMAIL_ADDRESS": "email", "IBAN_CODE": "iban", "CREDIT_CARD": "card", "PHONE_NUMBER": "phone"}


def presidio(path):
    for each in json.loads(path.read_bytes()):
        spans = [span for span in each["spans"] if span["entity_type"] in PRESIDIO]
        values = [(one["start_position"], one["end_position"], PRESIDIO[one["entity_type"]]) for one in spans]
        yield Text(each["full_text"], values)


def report(name, labelled, regions, verbose):
    counts, mistakes = score(labelled, regions)
    print(f"\n{name}: {len(labelled):,} texts\n{'':6} {'values':>7} {'recall':>7} {'exact':>7}  false alarms")
    for kind, count in counts.items():
        recall, exact = (count[key] / max(count["values"], 1) for key in ("found", "exact"))
        print(f"{kind:6} {count['values']:7,} {recall:7.1%} {exact:7.1%} {count['false']:13}")
    if verbose:
        print(*mistakes, sep="\n")
    return meets_target(counts)


def report_costs():
    detector = Detector(KINDS, ["DE"], [], [])
    print(f"{'':16} {'CPU, 100 kB':>12} {'1 MB':>9} {'ratio':>6}  longest wait of another thread")
    for name in HOSTILE:
        seconds, longest = [], 0
        for text in (hostile(name, 100_000), hostile(name, 1_000_000)):
            worker, before = threading.Thread(target=detector.find, args=[text]), time.process_time()
            worker.start()
            while worker.is_alive():
                asleep = time.process_time()  # CPU time, so that other processes don't count
                time.sleep(0.001)
                longest = max(longest, time.process_time() - asleep)
            seconds.append(time.process_time() - before)
        short, long = seconds
        print(f"{name:16} {short:10.3f} s {long:7.2f} s {long / short:6.1f} {longest * 1000:5.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--presidio", type=Path, help="a file in the format of presidio-research's data sets")
    parser.add_argument("--regions", default="US,GB", help="for --presidio")
    parser.add_argument("--costs", action="store_true", help="measure time instead")
    parser.add_argument("-v", action="store_true", help="print each mistake")
    options = parser.parse_args()
    if options.costs:
        return report_costs()
    if path := options.presidio:
        return not report(path.name, list(presidio(path)), options.regions.split(","), options.v)
    met = [
        report(language, list(texts(language, options.rounds, options.seed)), regions, options.v)
        for language, regions in REGIONS.items()
    ]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
