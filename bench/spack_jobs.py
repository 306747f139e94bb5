"""Jobs that resolve a Spack spec."""

from __future__ import annotations

import functools
from pathlib import Path

from harness import Bench, Job, Result

SPEC = "py-nvidia-dali"


def jobs(bench: Bench, spack: Path, recipes: Path) -> list[Job]:
    """`spack` must be set up to read `recipes`, and keeps the user's own home and caches."""
    ours = [str(bench.program), "show", f"spack:{SPEC}", "--recipes", str(recipes)]

    @functools.cache
    def peer() -> Result:
        return bench.measure([["env", f"HOME={Path.home()}", str(spack), "spec", SPEC]], lambda: None)

    return [
        Job("spack-empty-cache", 5, peer, lambda: bench.measure([ours], lambda: bench.reset(bench.work))),
        Job("spack-warm-cache", 25, peer, lambda: bench.measure([ours], lambda: bench.run(ours))),
    ]
