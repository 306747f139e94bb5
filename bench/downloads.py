"""Jobs that read or repackage a vendor's wheel."""

from __future__ import annotations

import functools
import shutil
from pathlib import Path

import inputs
from harness import THREADS, Bench, Job, Result

# Few large files, one large file, and many small ones.
WHEELS = {"cudnn": inputs.CUDNN, "nccl": "nvidia-nccl-cu13==2.29.7", "scipy": "scipy==1.15.2"}
# hoist was not tuned to these.
WHEELS |= {"cublas": "nvidia-cublas-cu12==12.8.4.1", "torch": "torch==2.8.0"}
CONTROL = r"Package: peer\nVersion: 1\nArchitecture: amd64\nMaintainer: m\nDescription: d\n"
UNZIP = 'unzip -q "$1" -d files'
# For each format, the target and what its usual tool does with the wheel, $1. $0 is the output.
PEERS = {
    "deb": (
        2.5,
        f"{UNZIP}; mkdir files/DEBIAN; printf '{CONTROL}' >files/DEBIAN/control;"
        "dpkg-deb --root-owner-group -Zzstd -z3 -b files $0",
    ),
    "tar": (2, f"{UNZIP}; tar -I 'zstd -3 -T{THREADS}' -cf $0/peer.tar.zst files"),
    "oci": (
        2,
        f"{UNZIP}; umoci init --layout $0/image; umoci new --image $0/image:1;"
        "umoci insert --rootless --image $0/image:1 files /opt",
    ),
    "squashfs": (
        2,
        f"{UNZIP}; mksquashfs files $0/peer.sqfs -quiet -all-root -b 256K -comp zstd -Xcompression-level 3",
    ),
    "module": (2, 'unzip -q "$1" -d $0'),
}


def jobs(bench: Bench) -> list[Job]:
    def convert(name: str, form: str) -> Job:
        target, peer = PEERS[form]
        ours = f'{bench.program} build "$1" --to {form} -o $0'
        return Job(
            f"wheel-{name}-to-{form}",
            target,
            lambda: bench.script(peer, inputs.wheel(WHEELS[name])),
            lambda: bench.script(ours, inputs.wheel(WHEELS[name])),
        )

    def inspect(name: str, requirement: str) -> Job:
        cuobjdump = bench.tools / "cuda/nvidia/cu13/bin/cuobjdump"
        peer = f'for file in "$1"/nvidia/*/lib/*.so*; do {cuobjdump} -all -lelf -lptx $file || :; done'
        return Job(
            f"inspect-{name}",
            20,
            lambda: bench.script(peer, inputs.unpacked(requirement)),
            lambda: bench.script(f'{bench.program} inspect "$1"', inputs.unpacked(requirement)),
        )

    @functools.cache
    def debs() -> Path:
        directory = bench.work / "debs"
        bench.run(
            [str(bench.program), "build", *map(str, bench.repository().glob("*.rpm")), "--to=deb", f"-o{directory}"]
        )
        return directory

    def index(script: str) -> Result:
        def prepare() -> None:
            bench.reset(bench.work)
            for path in debs().iterdir():
                if path.suffix != ".deb":
                    shutil.rmtree(path) if path.is_dir() else path.unlink()

        return bench.measure([["sh", "-ec", f"cd {debs()}; {script}"]], prepare)

    ftparchive = "apt-ftparchive packages . >Packages; gzip -k Packages; apt-ftparchive release . >Release"
    return [
        *(convert(name, form) for form in PEERS for name in WHEELS),
        inspect("cudnn", inputs.CUDNN),
        inspect("cublas", WHEELS["cublas"]),
        Job("repo-apt", 2, lambda: index(ftparchive), lambda: index(f"{bench.program} repo .")),
    ]
