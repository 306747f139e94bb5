"""Jobs that build a Pmodules block."""

from __future__ import annotations

import functools
import shutil
from pathlib import Path

from harness import Bench, Job, Result

NAME = "hoist-benchmark"
EMPTY_BLOCK = {
    "files/config.yaml": f"format: 1\n{NAME}:\n  defaults:\n    group: Tools\n  versions:\n    1.0:\n",
    "build": "#!/usr/bin/env modbuild\npbuild::compile() { :; }\npbuild::install() { :; }\n",
    "modulefile": "#%Module\n",
}


def jobs(bench: Bench, home: Path) -> list[Job]:
    """`home` is a Pmodules' own directory, ROOT/Tools/Pmodules/VERSION. The block is installed under that ROOT."""
    block, group = bench.work / "blocks/Tools" / NAME, home.parent.parent

    def remove() -> None:
        for directory in (group / NAME, group / "modulefiles" / NAME):
            shutil.rmtree(directory, ignore_errors=True)

    def prepare() -> None:
        bench.reset(bench.work)
        remove()
        (block / "files").mkdir(parents=True, exist_ok=True)
        for name, text in EMPTY_BLOCK.items():
            (block / name).write_text(text)
        (block / "build").chmod(0o755)

    @functools.cache
    def timed(*command: str | Path) -> Result:
        environment = [f"PMODULES_HOME={home}", f"PMODULES_TMPDIR={bench.work}/tmp", "USER=benchmark"]
        result = bench.measure([["env", *environment, *map(str, command)]], prepare)
        remove()
        return result

    def peer() -> Result:
        return timed(home / "bin/modbuild", block / "build", "1.0")

    return [
        Job("empty-block-drop-in", 20, peer, lambda: timed(bench.program, "modbuild", block / "build", "1.0")),
        Job("empty-block", 20, peer, lambda: timed(bench.program, "build", f"{block}@1.0", "--tree", bench.output)),
    ]
