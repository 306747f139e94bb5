"""Times hoist beside its peers and prints ratios, sizes and peak memory."""

from __future__ import annotations

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import blocks
import commands
import downloads
import inputs
import scale
import spack_jobs
from harness import DISTRIBUTIONS, ROOT, THREADED_ZSTD, THREADS, Bench, Job, Result


def jobs(bench: Bench, cudnn: Path, rpmrebuild: Path | None) -> list[Job]:
    science, hello = ROOT / "bench/science.spec", ROOT / "examples/hello/hello.spec"

    def peer(payload: str, sources: Callable[[], Path] = inputs.cudnn, spec: Path = cudnn) -> Callable[[], Result]:
        return lambda: bench.rpmbuild(spec, sources(), payload, is_tuned=False)

    def tuned(sources: Callable[[], Path] = inputs.cudnn, dists: int = 1) -> Callable[[], Result]:
        return lambda: bench.rpmbuild(cudnn, sources(), THREADED_ZSTD, is_tuned=True, dists=dists)

    def cold(*options: str, sources: Callable[[], Path] = inputs.cudnn, spec: Path = cudnn) -> Callable[[], Result]:
        return lambda: bench.cold(spec, sources(), *options)

    many_files = peer(THREADED_ZSTD, inputs.many_files, science)
    program, output = str(bench.program), str(bench.output)
    rebuild = ["-bnp", "-r", "2", "-d", output, "--define", f"_binary_payload {THREADED_ZSTD}"]
    copy_and_hash = f'mkdir {output}; cp "$0" {output}; openssl sha256 "$0"'

    def reissue(*command: str) -> Callable[[], Result]:
        return functools.cache(lambda: bench.reissue(cudnn, *command))

    repack = reissue(program, "repack", "--set", "Release=2", "-o", output)
    rebuilt = reissue("env", "PATH=/usr/bin:/bin", str(rpmrebuild), *rebuild)
    with_peer = [
        Job("release-repack", 10, rebuilt, repack),
        Job("release-drop-in", 10, rebuilt, reissue(program, "rpmrebuild", *rebuild)),
    ]
    return [
        Job("cudnn-as-shipped", 7, peer(""), cold()),
        Job("cudnn-threaded-zstd", 2, peer(THREADED_ZSTD), cold()),
        Job("cudnn-tuned", 1.2, tuned(), cold()),
        Job("cudnn-small", 8, peer(f"w19T{THREADS}.zstdio"), cold("--compress=small")),
        Job("cudnn-after-edit", 5, tuned(), lambda: bench.after_edit(cudnn, inputs.cudnn())),
        Job("cudnn-four-distributions", 3, tuned(dists=4), cold("--for", ",".join(DISTRIBUTIONS))),
        Job("cudnn-one-block", None, tuned(inputs.cudnn_one_block), cold(sources=inputs.cudnn_one_block)),
        Job("cudnn-drop-in", 2, peer(THREADED_ZSTD), lambda: bench.drop_in(cudnn, inputs.cudnn())),
        Job("many-files", 4, many_files, cold(sources=inputs.many_files, spec=science)),
        Job("many-files-drop-in", 2, many_files, lambda: bench.drop_in(science, inputs.many_files())),
        Job("hello", 2, peer("", lambda: hello.parent, hello), cold(sources=lambda: hello.parent, spec=hello)),
        *(with_peer if rpmrebuild else []),
        Job("release-copy-and-hash", 0.5, reissue("sh", "-c", copy_and_hash), repack),
        Job("repo", 2, lambda: bench.index("createrepo_c"), lambda: bench.index(program, "repo")),
        Job(
            "repo-no-database",
            2,
            lambda: bench.index("createrepo_c", "--no-database"),
            lambda: bench.index(program, "repo"),
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--hoist", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cudnn-spec", type=Path, default=ROOT / "examples/cudnn.spec", help="another spec for cuDNN")
    parser.add_argument(
        "--rpmrebuild", type=lambda path: Path(path).resolve(), help="rpmrebuild.sh, which adds its jobs"
    )
    parser.add_argument("--pmodules", type=Path, help="PMODULES_HOME, which adds the jobs of blocks")
    parser.add_argument("--spack", type=Path, nargs=2, metavar=("PROGRAM", "RECIPES"), help="adds Spack's jobs")
    parser.add_argument("--runs", type=int, default=3, help="runs of each command, fewer once they pass a minute")
    parser.add_argument("only", nargs="*", metavar="JOB", help="run the jobs whose names hold one of these words")
    arguments = parser.parse_args()
    inputs.DIRECTORY.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=inputs.DIRECTORY) as work:
        bench = Bench(arguments.hoist.resolve(), arguments.tools, Path(work), arguments.runs)
        print("| Job | Peer | hoist | Ratio | Target | Peer's size | hoist's size | hoist's memory |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        all_jobs = jobs(bench, arguments.cudnn_spec.resolve(), arguments.rpmrebuild) + downloads.jobs(bench)
        all_jobs += commands.jobs(bench) + scale.jobs(bench)
        all_jobs += spack_jobs.jobs(bench, *map(Path.resolve, arguments.spack)) if arguments.spack else []
        for job in all_jobs + (blocks.jobs(bench, arguments.pmodules.resolve()) if arguments.pmodules else []):
            if arguments.only and not any(word in job.name for word in arguments.only):
                continue
            peer, hoist = job.peer(), job.hoist()
            ratio = peer.seconds / hoist.seconds
            target = "none" if job.target is None else f"{job.target:g}x" + (" (missed)" if ratio < job.target else "")
            times = f"{peer.seconds:.3g} s | {hoist.seconds:.3g} s | {ratio:.2f}x | {target}"
            megabytes = (peer.megabytes, hoist.megabytes, hoist.peak_megabytes)
            sizes = " | ".join(f"{size:.0f} MB" if size >= 1 else "" for size in megabytes)
            print(f"| {job.name} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
