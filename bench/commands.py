"""Jobs for the other commands and kinds of input. Where no tool does the job, a time limit stands for the peer."""

from __future__ import annotations

import functools
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import inputs
from downloads import CONTROL, WHEELS
from harness import ROOT, THREADED_ZSTD, Bench, Job, Result

SPEC = "Name: p{0}\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\n{1}\n%description\nd\n%files\n"
DEB = f"mkdir files/DEBIAN; printf '{CONTROL}' >files/DEBIAN/control; dpkg-deb -Zzstd -z3 -b files $0"


def site(directory: Path, count: int) -> Path:
    """Each package needs the one whose number is half its own."""
    directory.mkdir(exist_ok=True)
    for index in range(count):
        (directory / f"p{index}.spec").write_text(SPEC.format(index, f"BuildRequires: p{index // 2}" if index else ""))
    (directory / "site.toml").write_text("".join(f"packages.p{own}.input = 'p{own}.spec'\n" for own in range(count)))
    return directory / "site.toml"


def recipe(versions: int) -> tuple[str, str]:
    """A package.py with a table by version and CPU, and a listing with one more version."""

    def file(version: int, cpu: str) -> tuple[str, str]:
        url = f"https://example.org/a-1.{version}-linux-{cpu}.tar.gz"
        return hashlib.sha256(url.encode()).hexdigest(), url

    cpus = ("x86_64", "aarch64", "ppc64le")
    rows = [f"    '1.{own}': { ({cpu: file(own, cpu) for cpu in cpus}) },\n" for own in reversed(range(versions))]
    text = "import platform\nfrom spack.package import *\nall = {\n" + "".join(rows) + "}\nclass A(Package):\n"
    text += "    for name, files in all.items():\n        own = files[platform.machine()]\n"
    text += "        version(name, sha256=own[0], url=own[1])\n"
    return text, "".join(" ".join(file(own, cpu)) + "\n" for own in range(versions + 1) for cpu in cpus)


def jobs(bench: Bench) -> list[Job]:
    hoist, tools, spec = bench.program, bench.tools, ROOT / "examples/cudnn.spec"

    def pair(name: str, target: float, peer: str, ours: str, *paths: Callable[[], Path]) -> Job:
        def timed(script: str) -> Callable[[], Result]:
            return lambda: bench.script(script, *(path() for path in paths))

        return Job(name, target, timed(peer), timed(ours.replace("hoist ", f"{hoist} ", 1)))

    def within(name: str, seconds: float, ours: Callable[[], Result]) -> Job:
        return Job(name, 1, lambda: Result(seconds, 0, 0), ours)

    def each(times: int, command: str) -> Result:
        whole = bench.script(f"for _ in {{1..{times}}}; do {command}; done")
        return Result(whole.seconds / times, 0, whole.peak_megabytes)

    def bump() -> Result:
        package, listing = bench.work / "package.py", bench.work / "listing"

        def prepare() -> None:
            for path, text in zip((package, listing), recipe(50)):
                path.write_text(text)

        return bench.measure([[str(hoist), "bump", str(package), "--from", str(listing)]], prepare)

    def stack(count: int, *options: str) -> Result:
        command = [str(hoist), "build", "--site", str(site(bench.work / "site", count)), "-o", f"{bench.work}/stack"]
        bench.reset(bench.work)
        bench.run([*command, *options])
        return bench.measure([[*command, *options]], lambda: None)

    def made(name: str, script: str, source: Callable[[], Path]) -> Callable[[], Path]:
        @functools.cache
        def make() -> Path:
            bench.run(["bash", "-ec", script, str(bench.work / name), str(source())])
            return bench.work / name

        return make

    @functools.cache
    def key() -> Path:
        home = bench.work / "gnupg"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(mode=0o700)
        gpg = f"gpg --homedir {home} --batch --passphrase ''"
        bench.run(["sh", "-ec", f"{gpg} --quick-gen-key Site rsa3072 sign; {gpg} -a --export-secret-keys >{home}/key"])
        return home

    def rpm() -> Path:
        return bench.finished_cudnn(spec)

    def nccl() -> Path:
        return inputs.unpacked(WHEELS["nccl"])

    installer = made("nccl_1_linux.run", 'makeself --quiet --gzip --complevel 1 "$1" $0 nccl true', nccl)
    deb = made("nccl.deb", f'cd $(dirname $0); cp -a "$1" files; {DEB}; rm -r files', nccl)
    named = "--name nccl --version 1 --license MIT"
    rpmsign = f"GNUPGHOME=$2 {tools}/bin/rpmsign -D '__gpg /usr/bin/gpg' -D '_gpg_name Site' --addsign $0/a.rpm"
    rpmspec = f"{tools}/bin/rpmspec -q {spec}"
    cuobjdump = tools / "cuda/nvidia/cu13/bin/cuobjdump"
    by_hand = f'for file in "$1"/*/*/lib/*.so*; do readelf -dV $file; {cuobjdump} -all -lelf -lptx $file || :; done'
    return [
        within("version", 0.003, lambda: each(200, f"{hoist} --version")),
        within("bump", 0.3, bump),
        within("stack-of-100-unchanged", 0.3, lambda: stack(100)),
        within("plan-100", 0.3, lambda: stack(100, "--dry-run")),
        within("plan-1000", 3, lambda: stack(1000, "--dry-run")),
        Job("rpmspec", 3, lambda: each(100, rpmspec), lambda: each(100, f"{hoist} rpmspec -q {spec}")),
        Job("show", 2, lambda: each(100, rpmspec), lambda: each(100, f"{hoist} show {spec}")),
        pair(
            "srpm",
            1,
            f'{tools}/bin/rpmbuild -bs -D "_sourcedir $1" -D "_srcrpmdir $0" {ROOT}/bench/science.spec'
            f" -D '_source_payload {THREADED_ZSTD}'",
            f'hoist build {ROOT}/bench/science.spec --sources "$1" --to srpm -o $0',
            inputs.many_files,
        ),
        pair("rpm-to-deb", 1, f'mkdir files; bsdtar -xf "$1" -C files; {DEB}', 'hoist build "$1" --to deb -o $0', rpm),
        pair("deb-to-module", 1, 'dpkg-deb -x "$1" $0', 'hoist build "$1" --license MIT --tree $0', deb),
        pair(
            "installer-to-deb",
            1,
            f'sh "$1" --noexec --target files; {DEB}',
            f'hoist build "$1" {named} --to deb -o $0',
            installer,
        ),
        pair(
            "sign",
            1,
            f'cp "$1" $0/a.rpm; {rpmsign}; GNUPGHOME=$2 gpgconf --kill all',
            'cp "$1" $0/a.rpm; hoist sign $0/a.rpm --sign-key $2/key',
            rpm,
            key,
        ),
        pair("check", 2, by_hand, 'hoist check "$1" --node sm=90,driver=580', lambda: inputs.unpacked(inputs.CUDNN)),
        pair(
            "diff",
            1,
            'unzip -q "$1" -d old; unzip -q "$2" -d new; diff -rq old new || :',
            'hoist diff "$1" "$2"',
            lambda: inputs.wheel("nvidia-nccl-cu12==2.27.5"),
            lambda: inputs.wheel(WHEELS["nccl"]),
        ),
    ]
