//! `hoist check` on installed trees, with a site file, and as a part of `hoist build`.

use serde_json::json;

use crate::fixtures::{kernels, strings};
use crate::support::{Scene, tools};

const NODES: &str =
    "[nodes.v100]\nsm = 70\ndriver = 535\n[nodes.h100]\ncpu = 'x86_64'\nsm = [90]\ndriver = '580.95.05'\n";

#[test]
fn a_tree_has_a_row_for_each_package_that_its_tools_recorded() {
    let scene = Scene::new();
    scene.library("tree/spack/cudnn-9.6-abc/lib/libone.so", &kernels("70 90"), "");
    scene.library("tree/software/NCCL/2.29-GCC/lib/libtwo.so", &kernels("90"), "");
    scene.library("tree/env/lib/libthree.so", &kernels("70/7.8"), "");
    scene.write("tree/spack/cudnn-9.6-abc/.spack/spec.json", "{}");
    scene.write("tree/software/NCCL/2.29-GCC/easybuild/NCCL.eb", "");
    scene.write("tree/env/conda-meta/three.json", r#"{"name": "three", "version": "3", "files": ["lib/libthree.so"]}"#);
    // A wheel that picks one of its builds at run time.
    scene.library("w/bits/libbits_cuda118.so", &kernels("70 90 90/7.8"), "");
    scene.library("w/bits/libbits_cuda130.so", &kernels("90 90/9.0"), "");
    scene.shell(&format!("unzip -q {} -d tree/site-packages", scene.wheel("w", "some-bits", "1", "")));
    scene.write("site.toml", NODES);
    let table = "package        h100    v100\nNCCL 2.29-GCC  native  fails\ncudnn 9.6-abc  native  native\n\
                 some-bits 1    native  native\nthree 3        JIT     JIT\n";
    scene.line("check tree").ends(1, &["NCCL 2.29-GCC will not run on v100"]).prints(&[table]);
    scene.line("check tree --node h100").ok();

    scene.write(
        "site.toml",
        format!("{NODES}[[waivers]]\npackage = 'NCCL'\nnode = 'v*'\nrule = 'driver'\nreason = 'r'\n"),
    );
    scene.line("check tree").ends(1, &[]);
    scene.write("site.toml", format!("{NODES}[[waivers]]\npackage = 'NCCL'\nnode = 'v*'\nreason = 'Retired <soon>'\n"));
    scene.line("check tree --html report.html").ok().prints(&["fails (waived)", "Waived: Retired"]);
    let page = String::from_utf8(scene.read("report.html")).unwrap();
    assert!(page.contains("Retired &lt;soon&gt;") && page.contains("sm_70, driver 535"));
    assert!(!["<script", "src=", "href=", "url("].iter().any(|word| page.contains(word)));
}

#[test]
fn nvidias_wheels_pass_where_they_are_supported() {
    let (scene, wheels) = (Scene::new(), format!("{}/wheels", tools()));
    scene.shell(&format!("for wheel in {wheels}/nvidia_{{cuda_runtime,nvjpeg}}-13*; do unzip -q $wheel -d env; done"));
    assert_eq!(scene.verdict("env --complete --node cpu=x86_64,sm=80+90+120,driver=580,glibc=2.28"), "native");
    assert_eq!(scene.verdict("env --node sm=70"), "fails gpu-code");
}

#[test]
fn a_bad_node_is_refused_and_a_site_can_teach_hoist() {
    let scene = Scene::new();
    scene.library("libdemo.so", &kernels("80/9.5"), "");
    scene.line("check libdemo.so").ends(2, &["--node", "hoist probe"]);
    for (node, word) in
        [("sm=9", "not an SM"), ("smm=90", "unknown field"), ("driver=new", "not a version"), ("a100", "no such class")]
    {
        scene.line(&format!("check libdemo.so --node {node}")).ends(2, &[word]);
    }
    scene.write("site.toml", "[nodes.a]\nsm = 90\nglibc = 2.30\n");
    scene.line("check libdemo.so").ends(2, &["site.toml:3", "quotes"]);
    scene.write("site.toml", "[gpu.drivers]\n'13.5' = '620.10'\n");
    assert_eq!(scene.verdict("libdemo.so --node sm=90,driver=610"), "fails ptx");
    assert_eq!(scene.verdict("libdemo.so --node SM=sm_90,driver=620.10.01"), "jit gpu-code");
}

#[test]
fn a_build_is_checked_and_suggests_what_it_dlopens() {
    let scene = Scene::new();
    let loads = strings(&["libcuda.so.1", "libnvrtc.so.%d", "libunheard-of.so.3"]);
    scene.library("libdemo.so.1", &(kernels("90 90/8.5") + &loads), "-lc");
    scene.spec(
        "Source: libdemo.so.1",
        "%install\ninstall -D %{SOURCE0} %{buildroot}/usr/lib64/libdemo.so.1\n%files\n/usr/lib64/*",
    );
    let built = scene.build(&["--json"]).ends(0, &["libnvrtc.so.12", "compiling kernels at run time"]).json();
    assert_eq!(scene.query("demo", "--suggests"), "libcuda.so.1()(64bit)\nlibnvrtc.so.12()(64bit)\n");
    assert_eq!(built["suggests"][1]["loaded_by"], json!("libdemo.so.1"));

    scene.write("site.toml", format!("{NODES}[nodes.grace]\ncpu = 'aarch64'\n"));
    let ran = scene.build(&["-o", "checked"]).ends(1, &["no kernel image for sm_70 of v100"]);
    assert!(!ran.stderr.contains("grace") && scene.files("checked").len() == 1);
    scene.build(&["--node", "h100"]).ends(0, &["native"]);
}
