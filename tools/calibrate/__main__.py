"""Run every coverage study, or those named. A study's `main` returns true if it fails."""

import importlib
import pkgutil
import sys

from tools import calibrate

if __name__ == "__main__":
    every = [name for _, name, _ in pkgutil.iter_modules(calibrate.__path__) if name != "__main__"]
    failed = []
    for topic in sys.argv[1:] or every:
        print(f"\n## {topic}\n")
        if importlib.import_module(f"tools.calibrate.{topic}").main():
            failed.append(topic)
    sys.exit(f"Coverage is too low in: {', '.join(failed)}" if failed else 0)
