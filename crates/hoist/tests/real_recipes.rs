//! Builds other people's specs from NVIDIA's and libfabric's real files.
//!
//! `HOIST_RECIPES` names the directory of the specs, and `HOIST_PAYLOADS` that of their sources.

#[allow(dead_code)]
mod support;

#[path = "real/blocks.rs"]
mod blocks;
#[path = "real/bumps.rs"]
mod bumps;
#[path = "real/downloads.rs"]
mod downloads;
#[path = "real/site.rs"]
mod site;
#[path = "real/verdicts.rs"]
mod verdicts;

use support::compare::{Allowed, OLDER_RPM, RENUMBERED, ZSTD, assert_readable, assert_same_packages};
use support::{Rpm, Scene};

const DLOPENED: Allowed =
    &[(&["Suggestname", "Suggestflags", "Suggestversion"], "hoist suggests what is loaded with dlopen")];

fn recipe(name: &str) -> String {
    format!("{}/{name}.spec", std::env::var("HOIST_RECIPES").unwrap())
}

fn payloads() -> String {
    std::env::var("HOIST_PAYLOADS").unwrap()
}

/// Builds with an rpmbuild into `theirs`, and with the drop-in into `ours`.
fn both(scene: &Scene, rpm: Rpm, arguments: &[&str]) {
    let (sources, xz) = (format!("_sourcedir {}", payloads()), format!("__xz {} -T0", Rpm::New.tool("xz")));
    let arguments = [&["-D", &sources, "-D", &xz, "-D", "_binary_payload w3T2.zstdio"], arguments].concat();
    scene.shell("rm -rf top ours theirs");
    // Both work in one place, since a compiler records it.
    for (is_drop_in, name) in [(false, "theirs"), (true, "ours")] {
        scene.rpm_tool(rpm, "rpmbuild", is_drop_in, "top", &arguments).ok();
        scene.shell(&format!("mv top/RPMS {name}"));
    }
}

#[test]
fn cudnn_matches_rpmbuild_installs_and_loads() {
    let (scene, spec) = (Scene::new(), recipe("cuda-cudnn"));
    scene.hoist(&["build", &spec, "--sources", &payloads(), "-j", "2"]).ok();
    both(&scene, Rpm::New, &["-bb", &spec]);
    assert_same_packages(&scene, "dist", "theirs", &[ZSTD, DLOPENED]);
    assert_same_packages(&scene, "ours", "theirs", &[ZSTD]);
    let size = |directory| {
        scene.shell(&format!("find {directory} -name '*.rpm' -exec cat {{}} + | wc -c")).trim().parse::<u64>().unwrap()
    };
    assert!(size("dist") <= size("theirs"));
    assert_readable(&scene);
    scene.install(Rpm::Old, "old", "dist/*");
    scene.install(Rpm::New, "new", "dist/*");
    let version = "import ctypes; print(ctypes.CDLL('libcudnn.so.9').cudnnGetVersion())";
    assert_eq!(scene.shell(&format!("LD_LIBRARY_PATH=new/usr/lib64 python3 -c \"{version}\"")), "90600\n");

    scene.hoist(&["build", &spec, "--sources", &payloads(), "-j", "2", "-o", "warm"]).ok();
    scene.hoist(&["cache", "clear"]).ok();
    scene.hoist(&["build", &spec, "--sources", &payloads(), "-j", "1", "-o", "serial"]).ok();
    scene.shell("diff -r dist warm && diff -r dist serial");
}

#[test]
fn cudnn_is_repackaged_for_aarch64() {
    let scene = Scene::new();
    // To compress the large libraries as well would take minutes.
    scene.shell(&format!(
        r#"wheel=$(echo '{}'/wheels/nvidia_cudnn_cu12-9.6*aarch64.whl) top=cudnn-linux-sbsa-9.6.0.74_cuda12-archive
        mkdir sources $top; cd $top
        unzip -qj "$wheel" '*.h' -d include; unzip -qj "$wheel" '*/libcudnn.so.9' '*_cnn.so.9' '*_graph.so.9' -d lib
        unzip -p "$wheel" '*/License.txt' >LICENSE; ar rc lib/libcudnn_static.a
        for file in lib/*.9; do mv $file $file.6.0; ln -sr $file.6.0 $file; ln -sr $file.6.0 ${{file%.9}}; done
        tar -C .. -I 'xz -0' -cf ../sources/$top.tar.xz $top"#,
        payloads()
    ));
    scene.hoist(&["build", &recipe("cuda-cudnn"), "--sources", "sources", "--arch", "aarch64", "--offline"]).ok();
    scene.install(Rpm::New, "root", "dist/*.aarch64.rpm");
    assert!(scene.shell("file root/usr/lib64/libcudnn.so.9.6.0").contains("ARM aarch64"));
    assert!(scene.query("cuda-cudnn", "--requires").contains("libc.so.6(GLIBC_2.17)(64bit)"));
    assert!(scene.query("cuda-cudnn", "--provides").contains("cuda-cudnn(aarch-64) = 1:9.6.0.74-1"));
}

#[test]
fn the_toolkit_builds_for_mageia_and_its_nvcc_runs() {
    let (scene, spec) = (Scene::new(), recipe("nvidia-cuda-toolkit"));
    scene.hoist(&["build", &spec, "--sources", &payloads()]).ends(2, &["%mkrel is not defined", "--for mageia"]);
    scene
        .hoist(&["build", &spec, "--sources", &payloads(), "--for", "mageia", "--arch", "aarch64"])
        .ends(1, &["binaries are for x86_64"]);
    scene.hoist(&["build", &spec, "--sources", &payloads(), "--for", "mageia"]).ok();
    assert_eq!(scene.files("dist").len(), 3);
    scene.install(Rpm::New, "root", "dist/*-1.mga9.x86_64.rpm");
    assert!(scene.shell("root/usr/bin/nvcc --version").contains("Cuda compilation tools"));
    scene.shell(&format!("sh '{}'/cudatoolkit_*64*.run --tar xOf ./bin/nvcc | cmp - root/usr/bin/nvcc", payloads()));
}

#[test]
fn the_toolkit_matches_rpmbuild_through_the_drop_in() {
    // With its links, rpmbuild would put that of the excluded computeprof in -devel too.
    let (scene, spec) = (Scene::new(), recipe("nvidia-cuda-toolkit"));
    let arguments = ["-bb", "-D", "mkrel() %1", "-D", "_build_id_links none", &spec];

    const UNDATED: Allowed = &[(&["Buildtime", "Filemtimes"], "with no changelog, rpmbuild reads the clock")];
    for rpm in [Rpm::Old, Rpm::New] {
        both(&scene, rpm, &arguments);
        assert_same_packages(&scene, "ours", "theirs", &[UNDATED, RENUMBERED, OLDER_RPM, ZSTD]);
    }
}

#[test]
fn nccl_is_reissued_for_aarch64() {
    let (scene, spec) = (Scene::new(), recipe("libnccl-devel"));
    scene.hoist(&["build", &spec, "--sources", &payloads(), "--arch", "aarch64"]).ok();
    assert_eq!(scene.files("dist"), ["dist/libnccl-devel-2.29.7-2.aarch64.rpm"]);
    both(&scene, Rpm::New, &["-bb", "--target", "aarch64", &spec]);
    assert_same_packages(&scene, "ours", "theirs", &[]);
    assert_same_packages(&scene, "dist", "theirs", &[]);
    both(&scene, Rpm::Old, &["-bb", "--target", "aarch64", &spec]);
    assert_same_packages(&scene, "ours", "theirs", &[OLDER_RPM]);

    let vendors = format!("{}/libnccl-devel-2.29.7-1+cuda13.2.aarch64.rpm", payloads());
    scene.hoist(&["repack", &vendors, "--set", "Release=2", "-o", "repacked"]).ok();
    // The recipe leaves out the package's directories, and the /bin/sh that rpm found for its script.
    let format = r"[%{FILEMODES:perms} %{FILEDIGESTS} %{FILENAMES}\n][%{REQUIREFLAGS:deptype} %{REQUIRENEVRS}\n]";
    let facts = |directory| {
        scene.shell(&format!(
            "rpm -qp --qf '{format}' {directory}/*-2.aarch64.rpm | grep -Ev '^(d|rpmlib|auto /bin/sh$)'"
        ))
    };
    assert_eq!(facts("repacked"), facts("dist"));
    scene.install(Rpm::New, "root", "repacked/*");
}

#[test]
fn libfabric_builds_from_its_tarball_and_gdb_uses_its_debuginfo() {
    let scene = Scene::new();
    // Without an installed rpm's macros, so the debug files are hoist's own work. Two providers keep it quick.
    let options = "configopts --enable-only --enable-tcp --enable-udp";
    scene.shell(&format!(
        "RPM_CONFIGDIR=/none $HOIST rpmbuild -tb -D '{options}' --quiet '{}/libfabric-2.1.0.tar.bz2'",
        payloads()
    ));
    scene.install(Rpm::New, "root", "home/rpmbuild/RPMS/x86_64/*");
    let root = scene.at("root");
    let listing = scene.shell(&format!(
        "gdb -batch -iex 'set debug-file-directory {root}/usr/lib/debug' -iex 'set substitute-path /usr/src {root}/usr/src' \
         -ex 'list fi_getinfo' root/usr/lib64/libfabric.so.1"
    ));
    assert!(listing.contains("const struct fi_info *hints"), "{listing}");
    assert!(scene.shell("LD_LIBRARY_PATH=root/usr/lib64 root/usr/bin/fi_info -l").contains("tcp"));
}
