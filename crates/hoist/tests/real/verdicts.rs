//! `hoist inspect` and `hoist check` on NVIDIA's large libraries.

use crate::payloads;
use crate::support::{Scene, cuobjdump};

#[test]
fn cudnn_and_nccl_are_listed_as_cuobjdump_has_them_and_judged() {
    let (scene, wheels) = (Scene::new(), format!("{}/wheels", payloads()));
    scene.shell(&format!("unzip -qj {wheels}/nvidia_cudnn_cu12-9.6*x86_64.whl '*.so.9' -d cudnn & unzip -qj {wheels}/nvidia_nccl*aarch64.whl '*.so.2' -d nccl; wait"));
    for file in ["cudnn/libcudnn_engines_precompiled.so.9", "cudnn/libcudnn_ops.so.9", "nccl/libnccl.so.2"] {
        cuobjdump::assert_same_listing(&scene, &cuobjdump::newest(), file);
    }
    for (arguments, status, words) in [
        ("nccl --node sm=90,driver=580", 0, "native"),
        ("nccl --node sm=90,driver=535", 1, "CUDA 13 needs driver 580"),
        ("nccl --node sm=70,driver=580", 1, "no kernel image for sm_70"),
        ("nccl --node sm=90,glibc=2.17", 1, "glibc 2.18"),
        ("cudnn --node sm=90,driver=535", 0, "native"),
        ("cudnn --node sm=100,driver=570", 0, "JIT"),
        ("cudnn --node sm=90 --complete", 1, "libnvrtc.so.12"),
    ] {
        scene.line(&format!("check {arguments}")).ends(status, &[]).prints(&[words]);
    }
}
