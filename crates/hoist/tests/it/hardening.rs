//! Bombs, faults at each stage that writes, odd paths, and secrets.

use crate::server::{Server, response};
use crate::site::link;
use crate::support::Scene;

const FORMATS: &str = "rpm,deb,tar,oci,squashfs,module";

#[test]
fn bombs_are_refused_under_a_cap_on_memory() {
    let scene = Scene::new();
    scene.spec("", "%files");
    scene.build(&[]).ok();
    // zstd frames may be put end to end, so a small one repeated unpacks without end.
    let make = r#"import io, subprocess, tarfile, zipfile, glob
def header(name, size=0, kind=tarfile.REGTYPE, link=''):
    member = tarfile.TarInfo(name); member.size, member.type, member.linkname = size, kind, link
    return member.tobuf(tarfile.GNU_FORMAT)
def zstd(data): return subprocess.run(['zstd', '-1'], input=data, capture_output=True).stdout
def write(name, data): open(name + '-1.tar.zst', 'wb').write(data)
zeros = zstd(bytes(64 << 20))
write('claims', zstd(header('a', 1 << 42)) + zeros * 10)
write('endless', (zstd(header('a', 1 << 30)) + zeros * 16) * 50)
write('name', zstd(header('a', 7 << 30, tarfile.GNUTYPE_LONGNAME)) + zeros * 112)
write('names', zstd(header('a' * 4000) * 1000) * 500)
write('skipped', zstd(header('a', 0, tarfile.XGLTYPE) * 10000) * 500)
write('deep', zstd(b''.join(header(f'{top}/' + 'a/' * 2000 + 'b') for top in range(300))))
write('out', zstd(header('a', 0, tarfile.SYMTYPE, '..') + header('a/b')))
with zipfile.ZipFile('a-1.whl', 'w') as wheel:
    for name in 'METADATA', 'WHEEL': wheel.writestr('a-1.dist-info/' + name, 'a:\n' * (6 << 20))
package = bytearray(open(glob.glob('dist/*.rpm')[0], 'rb').read()); package[108:112] = b'\x7f\xff\xff\xff'
open('header.rpm', 'wb').write(package)"#;
    scene.run("python3", &["-c", make]).ok();
    let doubled = |times| format!("%global m x\n{}", "%global m %m%m\n".repeat(times));
    scene.write("words.spec", "%define f(-) %f a b %* %*\n%f a\n");
    scene.write("argument.spec", format!("{}%define f(-) {}\n%f %m\n", doubled(22), "%1".repeat(1000)));
    scene.write("copies.spec", format!("{}{}", doubled(24), "%global n %m\n".repeat(1000)));
    scene.write("lines.spec", format!("%global m %{{expand:a\nb}}\n{}", "%global m %{expand:%m\n%m}\n".repeat(22)));
    scene.spec(&doubled(60), "");
    for (input, words) in [
        ("claims-1.tar.zst", "HOIST_UNPACK_GIB"),
        ("endless-1.tar.zst", "unpacks to over 1 GiB"),
        ("name-1.tar.zst", "header is over 16 MiB"),
        ("names-1.tar.zst", "400 MiB of names"),
        ("skipped-1.tar.zst", "header is over 16 MiB"),
        ("deep-1.tar.zst", "directories' names"),
        ("out-1.tar.zst", "outside its directory"),
        ("header.rpm", "header"),
        ("demo.spec", "doubles itself"),
        ("words.spec", "doubles itself"),
        ("argument.spec", "doubles itself"),
        ("copies.spec", "doubles itself"),
        ("lines.spec", "million lines"),
    ] {
        let script = format!("ulimit -v 2000000; HOIST_UNPACK_GIB=1 $HOIST build {input} -j 2 -o out");
        scene.run("bash", &["-c", &script]).ends(2, &[words]);
        assert_eq!(
            [scene.files("out"), scene.files("cache/unpacked-v1"), scene.files("cache/work-v1")].concat(),
            [""; 0]
        );
    }
    scene.line("build a-1.whl").ends(2, &["METADATA is over 16 MiB"]);
}

fn download() -> Scene {
    let scene = Scene::new();
    scene.shell("mkdir -p demo-1/share; head -c 3M /dev/urandom >demo-1/share/noise; tar -czf demo-1.tgz demo-1");
    scene
}

#[test]
fn a_full_disk_leaves_each_formats_old_output_whole() {
    let scene = download();
    let script = format!(
        r#"mkdir out; for format in {}; do
          mount -t tmpfs -o size=5M none out
          build() {{ $HOIST build demo-1.tgz --license MIT --to $format -o out -q; }}
          build; cp -a out before
          build 2>said && exit 1
          grep -q 'the disk is full' said; diff -r before out; umount out; rm -r before
        done
        mount -t tmpfs -o size=4M none out; $HOIST build demo-1.tgz --license MIT -o out; $HOIST repo out
        printf 'Name: a\nVersion: 1\nRelease: 1\nSummary: s\nLicense: x\nSource: a-%%{{version}}.tgz\n' >out/a.spec
        printf '[packages.a]\ninput = "%s/demo-1.tgz"\nlicense = "MIT"\n' $PWD >out/site.toml
        cp out/*.rpm out/other.rpm 2>/dev/null || mv out/other.rpm out/filler; cp -a out before; cp demo-1.tgz a-2.tgz
        for command in 'repo out' "repack $(echo out/*.rpm) --set Release=2 -o out" 'bump out/a.spec --from a-2.tgz' \
            'build --site out/site.toml' 'build demo-1.tgz --fetch out'; do
          $HOIST $command 2>said && exit 1
          grep -q 'the disk is full' said; diff -r before out
        done"#,
        FORMATS.replace(',', " ")
    );
    scene.run("unshare", &["-rm", "bash", "-exc", &script]).ok();
}

#[test]
fn after_a_kill_or_damage_to_the_whole_cache_each_format_comes_out_the_same() {
    let scene = download();
    let build = format!("$HOIST build demo-1.tgz --license MIT --to {FORMATS} --lock demo.lock -q");
    let started = std::time::Instant::now();
    scene.shell(&format!("{build}; cp -a dist whole"));
    let length = started.elapsed().as_secs_f64();
    for step in 1..7 {
        scene.shell(&format!(
            "rm -r dist cache; timeout -s KILL {} {build} || :
             shopt -s nullglob; for file in dist/*.* dist/modules/software/*/*/*; do diff -r $file whole/${{file#dist/}}; done
             {build}; diff -r -x '.hoist-*' whole dist",
            length * f64::from(step) / 7.0
        ));
    }
    for damage in ["truncate -s 9 {}", "dd of={} if=/dev/urandom bs=1 count=40 seek=30 conv=notrunc status=none"] {
        scene.shell(&format!("find cache -type f -exec {damage} ';'; {build}; diff -r -x '.hoist-*' whole dist"));
    }
}

#[test]
fn odd_paths_stay_text_in_modulefiles_scriptlets_and_reports() {
    let scene = Scene::new();
    let (odd, wheel) = (r#"a b'"$(touch hit) [exit] {é}<b>;日本"#, scene.demo_wheel(12, "1.0"));
    let [source, tree] = ["in", "tree"].map(|name| format!("{odd}/{name}"));
    scene.write(&format!("{source}/{wheel}"), scene.read(&wheel));
    link(&scene, "user", &[], "BuildRequires: demo-cuda12-devel", "echo '#include <demo.h>' | gcc -E -");
    scene.write(&format!("{source}/user.spec"), scene.read("user.spec"));
    scene.write(&format!("{odd}/site.toml"), format!("tree = 'tree'\noutput = 'out'\nrepository = true\npackages.user.input = 'in/user.spec'\n[packages.demo]\ninput = 'in/{wheel}'\nto = ['rpm', 'module']"));
    let site = ["build", "--site", &format!("{odd}/site.toml")];
    crate::support::Ran::of(
        scene.command(crate::support::HOIST, &site).env("HOIST_CACHE", scene.path(&format!("{odd}/cache"))),
    )
    .ok();
    scene.shell("ln -s a\\ b*/tree tree");
    assert_eq!(
        scene.with_modules(
            "tree",
            r#"module load demo; test -e "${LIBRARY_PATH%%:*}"/libdemo.so; printf %s "$DEMO_HOME""#
        ),
        scene.at(&format!("{tree}/software/x86_64/demo/1.0-cuda12"))
    );
    scene.hoist(&["check", &tree, "--node", "sm=90", "--html", "report.html"]).ok();
    assert_eq!(scene.shell("grep -c '<b>;' report.html || :; find . -name hit"), "0\n");
}

#[test]
fn secrets_reach_no_log_package_lock_file_or_script() {
    let scene = download();
    let archive = scene.read("demo-1.tgz");
    let server =
        Server::new(
            move |_, head| if head.contains("absent") { response(404, "", b"") } else { response(200, "", &archive) },
        );
    let url = |name: &str| format!("{}/{name}?token=hunter2", server.url.replace("//", "//me:hunter2@"));
    let dump = "mkdir -p %{buildroot}/usr/share/spec; env | tee %{buildroot}/usr/share/spec/seen; cat /proc/*/environ /proc/*/cmdline \"$0\" || :";
    link(
        &scene,
        "spec",
        &[],
        &format!("Source0: {}#/a.tgz", url("a.tgz")),
        &format!("cat %{{SOURCE0}} >/dev/null; {dump}"),
    );
    scene.block(
        "block",
        &format!("versions:\n  1:\n    config:\n      urls: [{{url: '{}', name: b.tgz}}]", url("b.tgz")),
        "pbuild::compile() { set; cat \"$0\"; }\npbuild::install() { env >$PREFIX/seen; }",
    );
    let inputs = format!("spec.spec blocks/Group/block '{}' --lock stack.lock", url("demo-1.tgz"));
    scene.write("site.toml", format!("[packages]\nspec.input = 'spec.spec'\nblock.input = 'blocks/Group/block'\ndemo = {{ input = '{}', license = 'MIT' }}", url("demo-1.tgz")));
    scene.shell(&format!(
        "export GITHUB_TOKEN=hunter2 HOIST_PASSPHRASE=hunter2; mkdir said
         $HOIST build --to rpm,module --compress none --sbom --json >said/site 2>&1
         $HOIST build {inputs} '{}' --json >said/failure 2>&1 && exit 1
         $HOIST show spec.spec >said/show 2>&1; $HOIST build --fetch said/sources >said/fetch 2>&1
         grep -rl hunter2 said cache dist home *.lock >&2 && exit 1; grep -q absent said/failure",
        url("absent-1.tgz")
    ));
}
