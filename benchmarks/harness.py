"""What every benchmark shares: the timer, the result row, and the way to reach R."""

import gc
import importlib.util
import shutil
import subprocess
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One comparison. `ours` and `theirs` are costs in `unit`, so a ratio above 1 favours us."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None  # None: the peer is absent
    target: float | None = None  # the least acceptable theirs / ours
    unit: str = "s"

    def __str__(self):
        ours = f"{self.ours:.3g} {self.unit}"
        if self.theirs is None:
            absent = f"{self.peer} is absent" if self.peer else ""
            return f"| {self.work} | {ours} | {absent} | | |"
        ratio = self.theirs / self.ours
        goal = "" if self.target is None else f"{self.target:,g}×"
        if self.target is not None and ratio < self.target:
            goal += " **missed**"
        shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
        peer = f"{self.peer} {self.theirs:.3g} {self.unit}"
        return f"| {self.work} | {ours} | {peer} | {shown}× | {goal} |"


def best_time(call, repeats=5):
    """The shortest wall time of `call` over several repeats, after one that warms imports."""
    call()
    gc.collect()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def report(fit):
    """Ask a fit for what every timing includes."""
    return fit.params, fit.bse, fit.conf_int()


def installed(module):
    return importlib.util.find_spec(module) is not None


def run_r(package, code):
    """Run R code with `package` loaded and return the numbers it prints, or None without it."""
    if shutil.which("Rscript") is None:
        return None
    script = f"if (!suppressMessages(require({package}))) quit(status = 9)\n{code}"
    done = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    if done.returncode == 9:
        return None
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [float(word) for word in done.stdout.split()]
