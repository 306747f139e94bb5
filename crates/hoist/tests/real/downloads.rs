//! NVIDIA's real downloads, with no recipe.

use crate::support::Scene;
use crate::{payloads, recipe};

const USE_CUDNN: &str = "#include <stdio.h>\n#include <cudnn_version.h>\nsize_t cudnnGetVersion(void);\n\
     int main(void) { printf(\"%zu\\n\", cudnnGetVersion()); return cudnnGetVersion() != CUDNN_VERSION; }\n";
const USE_NCCL: &str =
    "#include <stdio.h>\n#include <nccl.h>\nint main(void) { int v; ncclGetVersion(&v); printf(\"%d\\n\", v); }\n";

/// Builds all three formats and installs them. Gives the prefixes under dnf's root and under apt's.
fn install(scene: &Scene, input: &str, options: &str, [rpm, deb]: [&str; 2], major: u32) -> [String; 2] {
    scene.shell(&format!(
        "$HOIST build {input} --to rpm,deb,module --tree tree {options}; $HOIST repo dist --apt >site.sources"
    ));
    scene.dnf_install("dnf", rpm);
    scene.apt_install("apt", "site.sources", deb).ok();
    ["dnf/usr/lib64", "apt/usr/lib/x86_64-linux-gnu"].map(|libraries| scene.at(&format!("{libraries}/cuda-{major}")))
}

#[test]
fn cudnn_installs_and_answers_from_its_wheel_and_its_archive() {
    let wheel = format!("{}/wheels/nvidia_cudnn_cu12-9.6*x86_64.whl", payloads());
    for input in [wheel.clone(), format!("{}/cudnn-linux-x86_64-*.tar.xz", payloads())] {
        let scene = Scene::new();
        scene.write("use.c", USE_CUDNN);
        scene.shell(&format!("unzip -qj {wheel} '*.so.9' -d theirs"));
        let module = scene.at("tree/software/x86_64/cudnn/9.6.0.74-cuda12");
        for prefix in
            install(&scene, &input, "", ["cudnn-cuda12-devel", "libcudnn-cuda12-dev"], 12).iter().chain([&module])
        {
            let script = format!(
                "for file in theirs/*; do cmp $file {prefix}/lib/${{file#*/}}.6.0; done; gcc use.c -I{prefix}/include -L{prefix}/lib -lcudnn; LD_LIBRARY_PATH={prefix}/lib ./a.out"
            );
            assert_eq!(scene.shell(&script), "90600\n");
        }
        assert_eq!(scene.with_modules("tree", "module load cudnn; gcc use.c -lcudnn; ./a.out"), "90600\n");
    }
}

#[test]
fn nccl_installs_and_answers_and_the_linters_accept_it() {
    let scene = Scene::new();
    scene.write("use.c", USE_NCCL);
    let wheels = format!("{}/wheels", payloads());
    scene.shell(&format!("unzip -qj {wheels}/nvidia_nccl_cu13*x86_64.whl '*.so.2'"));
    let headers = "-I$TOOLS/cuda/nvidia/cu13/include";
    for prefix in install(
        &scene,
        &format!("{wheels}/nvidia_nccl_cu13*x86_64.whl"),
        "--compress gzip:1",
        ["nccl-cuda13-devel", "libnccl-cuda13-dev"],
        13,
    ) {
        let script = format!(
            "cmp libnccl.so.2 {prefix}/lib/libnccl.so; gcc use.c {headers} -I{prefix}/include -L{prefix}/lib -lnccl; LD_LIBRARY_PATH={prefix}/lib ./a.out"
        );
        assert_eq!(scene.shell(&script), "22907\n");
    }
    assert_eq!(
        scene.with_modules("tree", &format!("module load nccl; gcc use.c {headers} -lnccl; ./a.out")),
        "22907\n"
    );
    assert_eq!(scene.lint_errors("dist"), [""; 0]);
}

#[test]
fn the_toolkits_installer_gives_an_nvcc_that_runs() {
    let scene = Scene::new();
    for prefix in install(&scene, &format!("{}/cudatoolkit_*64*.run", payloads()), "", ["cuda-toolkit-cuda13"; 2], 13) {
        assert!(
            scene
                .shell(&format!("ls {prefix}/include/cuda.h; {prefix}/bin/nvcc --version"))
                .contains("Cuda compilation tools")
        );
    }
    assert!(scene.with_modules("tree", "module load cuda; nvcc --version").contains("Cuda compilation tools"));
}

#[test]
fn cudnns_spec_gives_debs_and_a_module() {
    let scene = Scene::new();
    scene.write("use.c", USE_CUDNN);
    scene
        .hoist(&["build", &recipe("cuda-cudnn"), "--sources", &payloads(), "--to", "deb,module", "--tree", "tree"])
        .ok();
    scene.shell("$HOIST repo dist >site.sources");
    scene.apt_install("apt", "site.sources", "cuda-cudnn").ok();
    scene.shell("cmp {apt/usr/lib/x86_64-linux-gnu,tree/software/x86_64/cuda-cudnn/9.6.0.74/lib}/libcudnn_adv.so.9");
    assert_eq!(scene.with_modules("tree", "module load cuda-cudnn; gcc use.c -lcudnn; ./a.out"), "90600\n");
}

#[test]
fn a_pipeline_runs_under_dalis_module() {
    let scene = Scene::new();
    scene.write(
        "pipeline.py",
        "import numpy\nfrom nvidia.dali import Pipeline, fn\n\
         with Pipeline(batch_size=1, num_threads=1, device_id=None) as pipeline:\n    \
         image = fn.external_source(lambda: [numpy.zeros((8, 8, 3), 'uint8')], layout='HWC')\n    \
         pipeline.set_outputs(fn.resize(image, size=[4, 2]))\nprint(pipeline.run()[0].shape())\n",
    );
    scene.shell(&format!("$HOIST build {}/wheels/nvidia_dali* --tree tree", payloads()));
    let script = format!("export PYTHONPATH={}/dali-needs; module load dali; python3 pipeline.py", payloads());
    assert_eq!(scene.with_modules("tree", &script), "[(4, 2, 3)]\n");
}
