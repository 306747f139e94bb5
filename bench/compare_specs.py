"""Queries every spec under some directories with rpmspec and with hoist, and compares the answers and the times.

Reading a spec runs its code, so this runs with no network and with every file system read-only.
"""

from __future__ import annotations

import argparse
import difflib
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RELATIONS = ["PROVIDE", "REQUIRE", "CONFLICT", "OBSOLETE", "RECOMMEND", "SUGGEST", "SUPPLEMENT", "ENHANCE", "TRIGGER"]
SCRIPTLETS = ["PRETRANS", "PREIN", "POSTIN", "PREUN", "POSTUN", "POSTTRANS", "VERIFYSCRIPT"]
FORMAT = "%{NEVRA} %{LICENSE} %{GROUP} %{URL}\n%{SUMMARY}\n%{DESCRIPTION}\n"
FORMAT += "".join(f"[{kind} %{{{kind}NAME}} %{{{kind}FLAGS}} %{{{kind}VERSION}}\n]" for kind in RELATIONS)
FORMAT += "".join(f"%|{name}PROG?{{{name} [%{{{name}PROG}} ]\n%{{{name}}}\n}}|" for name in SCRIPTLETS)
QUERIES = [["-q", "--qf", FORMAT], ["-q", "--buildrequires"]]
CONFINE = """
for point in $(findmnt -rno TARGET); do case $point in /proc* | /sys* | /dev*) ;; *)
  mount -o remount,bind,ro "$point" || exit;; esac
done
mount -t tmpfs none "$TMPDIR" && CONFINED=1 exec "$@"
"""


def childrens_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Tool:
    command: list[str]
    environment: dict[str, str]
    seconds: float = 0
    cpu_seconds: float = 0

    def answer(self, spec: Path) -> str | None:
        """None if the tool refuses the spec."""
        usual = spec.parent.with_name("SOURCES")
        sources = ["-D", f"_sourcedir {usual if usual.is_dir() else spec.parent}"]
        text, started, cpu_before = "", time.perf_counter(), childrens_cpu_seconds()
        for query in QUERIES:
            command = [*self.command, *sources, *query, str(spec)]
            ran = subprocess.run(command, env=self.environment, cwd=spec.parent, capture_output=True, check=False)
            if ran.returncode != 0:
                return None
            text += ran.stdout.decode(errors="replace")
        self.seconds += time.perf_counter() - started
        self.cpu_seconds += childrens_cpu_seconds() - cpu_before
        return text


def compare(specs: list[Path], peer: Tool, hoist: Tool) -> float:
    parsed = same = 0
    for spec in specs:
        expected = peer.answer(spec)
        if expected is None:
            continue
        found = hoist.answer(spec)
        parsed += 1
        same += found == expected
        if found != expected:
            lines = difflib.unified_diff(expected.splitlines(), (found or "").splitlines(), n=0, lineterm="")
            print(spec, *(list(lines)[3:9] if found else ["hoist refuses it"]), sep="\n    ")
    if not parsed:
        sys.exit("rpmspec reads none of the specs")
    print(f"{len(specs)} specs; rpmspec reads {parsed}; hoist agrees on {same} ({same / parsed:.2%})")
    for clock, theirs, ours in [("wall", peer.seconds, hoist.seconds), ("CPU", peer.cpu_seconds, hoist.cpu_seconds)]:
        each = [f"{1000 * seconds / parsed / len(QUERIES):.2f} ms" for seconds in (theirs, ours)]
        print(f"{clock} time of a query: rpmspec {each[0]}, hoist {each[1]}: {theirs / (ours or 1):.2f}x")
    return same / parsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hoist", type=Path, default=Path(__file__).parent.parent / "target/release/hoist")
    parser.add_argument("--rpm", type=Path, default=Path("/usr"), help="the prefix of the rpm to compare with")
    parser.add_argument("directories", type=Path, nargs="+")
    arguments = parser.parse_args()
    if "CONFINED" not in os.environ:
        with tempfile.TemporaryDirectory() as scratch:
            confined = ["unshare", "-rmn", "sh", "-c", CONFINE, "sh", sys.executable, "-B", *sys.argv]
            sys.exit(subprocess.run(confined, env={**os.environ, "TMPDIR": scratch}, check=False).returncode)
    environment = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "RPM_CONFIGDIR": f"{arguments.rpm}/lib/rpm"}
    environment |= {"HOME": os.environ["TMPDIR"], "TMPDIR": os.environ["TMPDIR"]}
    specs = sorted(spec.resolve() for directory in arguments.directories for spec in directory.rglob("*.spec"))
    peer = Tool([f"{arguments.rpm}/bin/rpmspec"], environment)
    hoist = Tool([str(arguments.hoist.resolve()), "rpmspec"], environment)
    sys.exit(compare(specs, peer, hoist) < 0.995)


if __name__ == "__main__":
    main()
