//! `hoist check`: each way in which a stack fails after a clean install, and its healthy twin.

use crate::fixtures::{kernels, strings};
use crate::support::Scene;

#[track_caller]
fn expect(scene: &Scene, rows: &[(&str, &str)]) {
    for (arguments, expected) in rows {
        assert_eq!(
            scene.verdict(arguments),
            *expected,
            "{arguments}\n{}",
            scene.line(&format!("check {arguments}")).stdout
        );
    }
}

#[test]
fn no_kernel_image() {
    let scene = Scene::new();
    scene.library("libplain.so", &kernels("70 80"), "");
    // As in cuDNN, most containers are for one generation.
    scene.library(
        "libtuned.so",
        &[kernels("70 80 90"), kernels("70"), kernels("80"), kernels("80 80/8.5")].concat(),
        "",
    );
    scene.library("libstray.so", &[kernels("70 80"), kernels("90a")].concat(), "");
    expect(
        &scene,
        &[
            ("libplain.so --node sm=90", "fails gpu-code"),
            ("libplain.so --node sm=8.6", "native"),
            ("libplain.so --node sm=80+90", "fails gpu-code"),
            ("libplain.so --node glibc=2.28", "native"),
            ("libtuned.so --node sm=90,driver=535", "native"),
            ("libstray.so --node sm=90", "unknown gpu-code"),
        ],
    );
}

#[test]
fn the_driver_is_too_old_for_the_runtime_or_for_the_ptx() {
    let scene = Scene::new();
    scene.library("lib13.so", &kernels("90 90/9.0"), "");
    scene.library("lib12.so", &kernels("80 80/8.5"), "");
    scene.library("compat/libcuda.so.1", "", "-lc");
    scene.library("libuser.so", &(kernels("90 90/9.0") + &strings(&["libcuda.so.1"])), "");
    expect(
        &scene,
        &[
            ("lib13.so --node sm=90,driver=535.104.05", "fails driver"),
            ("lib13.so --node sm=90,driver=580", "native"),
            ("libuser.so compat --node sm=90,driver=535", "unknown driver"),
            ("lib12.so --node sm=80,driver=535", "native"),
            ("lib12.so --node sm=90,driver=535", "fails ptx"),
            ("lib12.so --node sm=90,driver=555", "jit gpu-code"),
        ],
    );
    scene
        .line("check lib13.so --node name=a100,driver=535")
        .prints(&["CUDA 13 needs driver 580; a100 has 535", "upgrade"]);
}

#[test]
fn two_cuda_majors_are_mixed() {
    let scene = Scene::new();
    for major in [12, 13] {
        let nccl = kernels("90") + &strings(&[&format!("NCCL version 2.29.7+cuda{major}.2")]);
        scene.library(&format!("nccl{major}/nvidia/nccl/lib/libnccl.so.2"), &nccl, "");
    }
    scene.library("runtime/libcudart.so.12", "", "");
    scene.library("torch/libtorch.so", "", "runtime/libcudart.so.12 nccl12/nvidia/nccl/lib/libnccl.so.2");
    let wheels =
        [12, 13].map(|major| scene.wheel(&format!("nccl{major}"), &format!("nvidia-nccl-cu{major}"), "2.29.7", ""));
    scene.shell("mkdir installed; for wheel in *.whl; do unzip -qo $wheel -d installed; done");
    expect(
        &scene,
        &[
            ("torch runtime nccl13 --node sm=90", "fails mixed-cuda"),
            ("torch runtime nccl12 --node sm=90", "native"),
            (&format!("{} --node sm=90", wheels.join(" ")), "fails mixed-cuda"),
            ("installed --node sm=90", "fails mixed-cuda"),
            ("runtime nccl13 --node sm=90", "native"),
        ],
    );
}

#[test]
fn cudnn_cannot_load_nvrtc() {
    let scene = Scene::new();
    scene.library(
        "cudnn/libcudnn_graph.so.9",
        &(kernels("90 90/8.5") + &strings(&["libnvrtc.so.%d", "libgdrapi.so"])),
        "",
    );
    scene.library("nvrtc/libnvrtc.so.12", "", "");
    expect(
        &scene,
        &[
            ("cudnn --complete --node sm=90", "fails missing-library"),
            ("cudnn nvrtc --complete --node sm=90", "native"),
            ("cudnn nvrtc --complete --library-path cudnn --node sm=90", "fails missing-library"),
            ("cudnn --node sm=90", "native"),
        ],
    );
    scene.line("check cudnn --node sm=90").ok().prints(&["Notes", "loads libnvrtc.so.12"]);
}

#[test]
fn cudnns_parts_are_of_two_versions() {
    let scene = Scene::new();
    for (name, version) in [("old", 0x90600), ("new", 0x91d00)] {
        scene.library(
            &format!("tree/{name}/libcudnn_graph.so.9"),
            &format!("const int cudnn_graph_version = {version};"),
            "",
        );
        let main = strings(&["libcudnn_graph.so"]);
        scene.library(&format!("tree/{name}/libcudnn.so.9"), &main, "-Wl,--enable-new-dtags,-rpath,'$ORIGIN'");
    }
    let mixed = "tree/old --library-path tree/new --node sm=90";
    expect(
        &scene,
        &[
            ("tree/new tree/old --node sm=90", "fails mixed-cudnn"),
            (mixed, "fails mixed-cudnn"),
            ("tree --node sm=90", "native"),
        ],
    );
    scene.line(&format!("check {mixed}")).prints(&["cuDNN 9.6.0 would load", "which is 9.29.0"]);
    scene.shell("! LD_LIBRARY_PATH=$PWD/tree/new $HOIST check tree --node sm=90");
    scene.shell("ln -s libcudnn_graph.so.9 tree/old/libcudnn_graph.so.9.6.0");
    expect(&scene, &[(mixed, "native")]);
}

#[test]
fn a_stub_is_on_the_run_path() {
    let scene = Scene::new();
    scene.library("cuda/lib/stubs/libcuda.so.1", "", "-nostdlib");
    scene.library("bad/libapp.so", "", "cuda/lib/stubs/libcuda.so.1 -Wl,-rpath,$PWD/cuda/lib/stubs");
    scene.library("good/libapp.so", "", "cuda/lib/stubs/libcuda.so.1");
    scene.shell("mkdir copied; cp cuda/lib/stubs/* copied");
    expect(
        &scene,
        &[
            ("bad --node sm=90", "fails stub"),
            ("good cuda --node sm=90", "native"),
            ("good --library-path cuda/lib/stubs --node sm=90", "fails stub"),
            ("good copied --node sm=90", "fails stub"),
        ],
    );
}

#[test]
fn glibc_or_libstdcxx_is_too_old_for_a_library_that_is_dlopened() {
    let scene = Scene::new();
    scene.library("lib/libcudnn.so.9", &strings(&["libcudnn_cnn.so"]), "-Wl,-rpath,'$ORIGIN'");
    scene.library("lib/libcudnn_cnn.so.9", "float logf(float); float f(float x) { return logf(x); }", "-lm");
    scene.library(
        "libcxx.so",
        "void _ZSt28__throw_bad_array_new_lengthv(); void f() { _ZSt28__throw_bad_array_new_lengthv(); }",
        "-lstdc++",
    );
    scene.shell("mkdir gcc; cp $(gcc -print-file-name=libstdc++.so.6) gcc");
    expect(
        &scene,
        &[
            ("lib/libcudnn.so.9 --node glibc=2.17", "fails glibc"),
            ("lib/libcudnn.so.9 --node glibc=2.28", "native"),
            ("libcxx.so --node glibcxx=3.4.25", "fails glibcxx"),
            ("libcxx.so gcc --node glibcxx=3.4.25", "native"),
        ],
    );
}

#[test]
fn patchelf_broke_a_segment() {
    let scene = Scene::new();
    scene.library("libgood.so", "int data = 1;", "");
    let mut bytes = scene.read("libgood.so");
    // The offset of the third program header's segment.
    bytes[64 + 2 * 56 + 8] += 8;
    scene.write("libbad.so", bytes);
    scene.shell("python3 -c 'import ctypes; ctypes.CDLL(\"./libgood.so\")'; ! python3 -c 'import ctypes; ctypes.CDLL(\"./libbad.so\")'");
    expect(&scene, &[("libbad.so --node sm=90", "fails alignment"), ("libgood.so --node sm=90", "native")]);
}

#[test]
fn a_library_of_the_same_soname_lacks_a_symbol() {
    let scene = Scene::new();
    scene.write("versions", "V1 { global: *; };");
    let both = "void ncclInit() {} void ncclRegister() {}";
    for (name, options) in [("plain", ""), ("versioned", "-Wl,--version-script,versions")] {
        scene.library(&format!("{name}/all/old/libnccl.so.2"), "void ncclInit() {}", options);
        scene.library(&format!("{name}/all/new/libnccl.so.2"), both, options);
        // The second is for the program that loads this library to supply.
        let calls = "void f() { ncclRegister(); PyErr_Clear(); }";
        scene.library(&format!("{name}/all/torch/libtorch.so"), calls, &format!("{name}/all/new/libnccl.so.2"));
        let paths = |order: &str| order.replace('@', &format!("{name}/all")) + " --node sm=90";
        expect(
            &scene,
            &[
                (&paths("@/old @/new @/torch"), "fails symbol"),
                (&paths("@/old @/torch"), "fails symbol"),
                (&paths("@/new @/old @/torch"), "native"),
                (&paths("@/torch"), "native"),
            ],
        );
        let wins = format!("libnccl.so.2 of {name}/all/new wins over libnccl.so.2 of {name}/all/old");
        scene.line(&format!("check {}", paths("@/new @/old @/torch"))).prints(&[&wins]);
        scene.shell(&format!("mv {name}/all/old {name}/all/a"));
        expect(&scene, &[(&paths("@"), "unknown symbol")]);
    }
}

#[test]
fn nccl_would_run_without_its_network_plugin() {
    let scene = Scene::new();
    scene.library("nccl/libnccl.so.2", &strings(&["ncclNetPlugin_v6", "ncclNetPlugin_v7", "ncclNetPlugin_v11"]), "");
    scene.library("old/libnccl-net.so", "int ncclNetPlugin_v4, ncclNetPlugin_v5;", "");
    scene.library("new/libnccl-net.so", "int ncclNetPlugin_v5, ncclNetPlugin_v7;", "");
    expect(&scene, &[("nccl old --node sm=90", "fails nccl-plugin"), ("nccl new --node sm=90", "native")]);
    scene.line("check nccl old --node sm=90").prints(&["offers v4, v5", "accepts v6 to v11"]);
}

#[test]
fn dali_cannot_open_the_video_decoder() {
    let scene = Scene::new();
    scene.library("libdali_operators.so", &strings(&["libnvcuvid.so"]), "");
    expect(
        &scene,
        &[
            (
                "libdali_operators.so --complete --node driver-libraries=libcuda.so.1+libnvcuvid.so.1",
                "fails driver-library",
            ),
            ("libdali_operators.so --complete --node driver-libraries=libcuda.so.1+libnvcuvid.so", "native"),
            ("libdali_operators.so --node driver-libraries=libcuda.so.1", "native"),
            ("libdali_operators.so --complete --node sm=90", "native"),
        ],
    );
}

#[test]
fn an_arm_build_is_for_smaller_pages_or_for_jetson() {
    let scene = Scene::new();
    for (path, page) in
        [("libsmall.so", 4096), ("x-linux-sbsa-1-archive/libx.so", 65536), ("x-linux-aarch64-1-archive/libx.so", 65536)]
    {
        scene.library(path, &kernels("80 90"), &format!("-Wl,-z,max-page-size={page}"));
        let mut bytes = scene.read(path);
        bytes[18] = 183;
        scene.write(path, bytes);
    }
    expect(
        &scene,
        &[
            ("libsmall.so --node cpu=aarch64,page-size=64K", "fails page-size"),
            ("libsmall.so --node cpu=arm64,page-size=4096", "native"),
            ("libsmall.so --node cpu=x86_64", "fails cpu"),
            ("x-linux-sbsa-1-archive --node sm=90,page-size=65536", "native"),
            ("x-linux-aarch64-1-archive --node sm=90", "fails cpu"),
            ("x-linux-aarch64-1-archive --node sm=87", "native"),
        ],
    );
}
