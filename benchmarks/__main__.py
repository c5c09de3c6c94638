"""Run every benchmark, or those named, and print the tables of docs/performance.md."""

import importlib
import sys
from pathlib import Path

TOPICS = sorted(
    {path.stem for path in Path(__file__).parent.glob("*.py")} - {"__main__", "harness"}
)

if __name__ == "__main__":
    for topic in sys.argv[1:] or TOPICS:
        module = importlib.import_module(f"benchmarks.{topic}")
        header = getattr(module, "HEADER", ["work", "bayesreg", "peer", "ratio", "target"])
        print(f"\n## {topic}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for row in module.run():
            print(row, flush=True)
