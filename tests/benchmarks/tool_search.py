"""How often the right tool is among the five that `search` gives.

    python -m tests.benchmarks.tool_search TOOLS.json QUERIES.jsonl

The first file is a list of {"name", "description", "parameters"}, and each line of the second is
{"query", "tools"}. Lines 1, 3, 5… are for tuning. The others are held out, and the targets apply to them.
"""

import argparse
import json
import sys
from pathlib import Path

from presetd.search.ranking import Index
from presetd.search.words import Document

TARGETS = {"words": 0.90, "mixed": 0.93}


def index_of(tools, *, stripped=False):
    def document(tool):
        parameters = {} if stripped else tool.get("parameters", {})
        return Document.of(tool["name"], tool["description"], parameters, ())

    return Index([document(tool) for tool in tools])


def share_found(index, queries):
    return sum(not set(each["tools"]).isdisjoint(index.find(each["query"])) for each in queries) / len(
        queries
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tools", type=Path)
    parser.add_argument("queries", type=Path)
    options = parser.parse_args()
    tools = json.loads(options.tools.read_bytes())
    queries = [json.loads(line) for line in options.queries.read_bytes().splitlines() if line.strip()]
    missed = False
    print(f"{len(tools)} tools, {len(queries)} queries\n{'':26} tuning  held out")
    for stripped in (False, True):
        index = index_of(tools, stripped=stripped)
        for method, target in TARGETS.items():
            if method == "mixed":
                index.embed()
                if not index.meanings:
                    return "The embedding model is not there: install presetd[search]."
            tuning, held_out = share_found(index, queries[0::2]), share_found(index, queries[1::2])
            label = method + ", no parameters" * stripped
            print(f"{label:26} {tuning:6.1%} {held_out:9.1%}", "" if stripped else f" target {target:.0%}")
            missed |= not stripped and held_out < target
    return missed


if __name__ == "__main__":
    sys.exit(main())
