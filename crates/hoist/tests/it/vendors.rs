//! Vendor downloads, with no recipe.

use crate::fixtures::kernels;
use crate::server::{Server, response};
use crate::support::Scene;

#[test]
fn two_cuda_majors_install_side_by_side_and_upgrade_apart() {
    let scene = Scene::new();
    let (old, new) = (scene.demo_wheel(12, "1.0"), scene.demo_wheel(13, "2.0"));
    let told = "is demo 1.0, for x86_64 and CUDA 12, under LicenseRef-NVIDIA-Proprietary";
    scene.line(&format!("build {old} {new} --to rpm,deb")).ends(0, &[told]);
    assert_eq!(scene.lint_errors("dist"), [""; 0]);
    scene.dnf_install("dnf", "demo-cuda12-static demo-cuda13-devel");
    scene.shell("$HOIST repo dist --apt >site.sources");
    scene.apt_install("apt", "site.sources", "libdemo-cuda12-static libdemo-cuda13-dev").ok();
    for (root, libraries) in [("dnf", "lib64"), ("apt", "lib/x86_64-linux-gnu")] {
        for major in [12, 13] {
            let prefix = format!("$PWD/{root}/usr/{libraries}/cuda-{major}");
            let flags = format!(
                "$(pkg-config --define-variable=prefix={prefix} --cflags --libs {prefix}/../pkgconfig/demo-cuda{major}.pc)"
            );
            assert_eq!(
                scene.shell(&format!(
                    "cmp {prefix}/lib/libdemo.so wheel{major}*/nvidia/demo/lib/libdemo.so.1; gcc use.c {flags}; LD_LIBRARY_PATH={prefix}/lib ./a.out"
                )),
                format!("{major}\n")
            );
        }
    }
    // Nothing that asks for the usual library, or for the other major's, gets this one.
    assert_eq!(scene.query("demo-cuda12", "--provides"), "demo-cuda12 = 1.0-1\nlibdemo.so.1()(64bit)(cuda12)\n");
    assert_eq!(scene.query("demo-cuda12-static", "-l").lines().last(), Some("/usr/lib64/cuda-12/lib/libdemo_static.a"));
    assert_eq!(scene.query("demo-cuda12", "-L"), "/usr/share/licenses/demo-cuda12/License.txt\n");
    scene.shell(&format!(
        "$HOIST build {old} {new} --to rpm,deb -j1 -o again; for file in again/*; do cmp $file dist/${{file#*/}}; done"
    ));
}

#[test]
fn each_distribution_has_its_own_names() {
    let scene = Scene::new();
    let wheel = scene.demo_wheel(12, "1.0");
    let expected = [
        "dist/demo-cuda12-1.0-1.el9.x86_64.rpm",
        "dist/libdemo1-cuda12-1.0-1.sles15.x86_64.rpm",
        "dist/demo-cuda12-devel-static-1.0-1.sles15.x86_64.rpm",
        "dist/lib64demo-cuda12-devel-1.0-1.mga9.x86_64.rpm",
        "dist/libdemo1-cuda12_1.0-1.ubuntu24.04_amd64.deb",
    ];
    let ran = scene
        .line(&format!("build {wheel} --to rpm,deb --for el9,sles15,mageia,ubuntu24.04 --dry-run"))
        .ok()
        .prints(&expected);
    assert_eq!((ran.stdout.lines().count(), scene.files("dist").len()), (12, 0));
    assert_eq!(
        scene.line(&format!("show {wheel} --json --name other --version 3")).json()["packages"][1]["name"],
        "other-cuda12-devel"
    );
    scene.line(&format!("build {wheel} --ldconfig --prefix /opt/gpu")).ok();
    assert_eq!(scene.shell("bsdtar -xOf dist/demo-cuda12-1* ./etc/ld.so.conf.d/demo-cuda12.conf"), "/opt/gpu/lib\n");
}

#[test]
fn an_installer_is_cut_open_and_its_components_overlaid() {
    let scene = Scene::new();
    scene.library("t/builds/cuda_cudart/targets/x86_64-linux/lib/libcudart.so.12", "", "-lc");
    scene.library("t/builds/cuda_cudart/targets/x86_64-linux/lib/stubs/libcuda.so", "", "-nostdlib");
    scene.write("t/builds/cuda_nvcc/bin/nvcc", "#!/bin/sh\necho nvcc\n");
    scene.write("t/builds/cuda_nvcc/targets/x86_64-linux/include/crt.h", "");
    scene.write("t/builds/EULA.txt", "NVIDIA End User License Agreement");
    scene.write("t/builds/NVIDIA-Linux-x86_64-535.54.03.run", "");
    let name = "cuda_12.2.0_535.54.03_linux.run";
    scene.shell(&format!("ln -s targets/x86_64-linux/lib t/builds/cuda_cudart/lib64; makeself --quiet --nocomp t {name} Toolkit touch ran"));
    scene
        .line(&format!("build {name} --tree tree --to module,rpm"))
        .ends(0, &["cuda-toolkit 12.2.0", "left out", "NVIDIA-Proprietary"]);
    let script = "module load cuda/12.2.0; nvcc; cd $CUDA_HOME; ls lib64/libcudart.so targets/x86_64-linux/include/crt.h; [[ $LD_LIBRARY_PATH != *stubs* ]]";
    assert_eq!(scene.with_modules("tree", script), "nvcc\nlib64/libcudart.so\ntargets/x86_64-linux/include/crt.h\n");
    assert!(!scene.query("cuda-toolkit-cuda12-devel", "--provides").contains("libcuda") && !scene.path("ran").exists());

    scene.shell(&format!(
        "mkdir bad cut; sed 's/echo nvcc/echo nvxx/' {name} >bad/{name}; head -c -9000 {name} >cut/{name}"
    ));
    scene.line(&format!("build bad/{name} -o none")).ends(2, &["MD5"]);
    scene.line(&format!("build cut/{name} -o none")).ends(2, &["cut off"]);
    assert!(scene.files("none").is_empty());
}

#[test]
fn a_conda_package_learns_its_prefix() {
    let (scene, placeholder) = (Scene::new(), format!("/opt/{}", "placehold_".repeat(24)));
    scene.write("p.c", format!("#include <stdio.h>\nint main(void) {{ puts(\"{placeholder}/share\"); }}\n"));
    scene.write("c/bin/script", format!("#!/bin/sh\necho {placeholder}/etc\n"));
    scene.write(
        "c/info/index.json",
        r#"{"name": "tool", "version": "1.5", "subdir": "linux-64", "license": "MIT", "depends": ["zlib"]}"#,
    );
    let listed = |(path, mode)| {
        format!(r#"{{"_path": "bin/{path}", "prefix_placeholder": "{placeholder}", "file_mode": "{mode}"}}"#)
    };
    scene.write(
        "c/info/paths.json",
        format!(r#"{{"paths": [{}]}}"#, [("script", "text"), ("program", "binary")].map(listed).join(",")),
    );
    scene.shell("gcc p.c -o c/bin/program; tar -C c -cjf tool.tar.bz2 bin info");
    scene.line("build tool.tar.bz2 --tree tree").ends(0, &["tool 1.5", "zlib"]);
    let prefix = scene.at("tree/software/x86_64/tool/1.5");
    assert_eq!(
        scene.with_modules("tree", "module load tool; script; program"),
        format!("{prefix}/etc\n{prefix}/share\n")
    );
}

#[test]
fn a_python_wheel_becomes_importable_with_its_commands() {
    let scene = Scene::new();
    scene.write("w/demo/__init__.py", "def main():\n    print('main')\n");
    scene.write("w/demo_tool-1.0rc1.data/scripts/raw", "#!python\nprint('raw')\n");
    scene.write("w/demo_tool-1.0rc1.dist-info/entry_points.txt", "[console_scripts]\ndemo = demo:main [extra]\n");
    let wheel = scene.wheel("w", "demo-tool", "1.0rc1", "License-Expression: MIT\nRequires-Dist: six\n");
    scene.line(&format!("build {wheel} --to module,deb --tree tree")).ends(0, &["six"]);
    assert_eq!(scene.with_modules("tree", "module load demo-tool/1.0rc1; demo; raw"), "main\nraw\n");
    assert!(
        scene
            .shell("dpkg -c dist/python3-demo-tool_1.0~rc1-1_amd64.deb")
            .contains("./usr/lib/python3/dist-packages/demo/__init__.py")
    );
}

#[test]
fn what_cannot_be_known_is_asked_for() {
    let scene = Scene::new();
    scene.library("thing/libthing.so.2", &kernels("90"), "");
    let mut line = "build thing".to_owned();
    for (flag, value) in [("--name", "thing"), ("--version", "2.1"), ("--cuda", "12"), ("--license", "MIT")] {
        scene.line(&line).ends(2, &[flag]);
        line += &format!(" {flag} {value}");
    }
    scene.line(&format!("{line} --arch aarch64")).ends(1, &["binaries are for x86_64"]);
    assert!(scene.files("dist").is_empty());
    scene.line(&line).ok();
    assert!(scene.query("thing-cuda12", "-l").contains("/usr/lib64/cuda-12/lib/libthing.so.2"));
}

#[test]
fn a_url_is_fetched_verified_and_named_in_the_sbom() {
    let scene = Scene::new();
    let wheel = scene.demo_wheel(12, "1.0");
    let (bytes, digest) = (scene.read(&wheel), scene.shell(&format!("sha256sum {wheel} | head -c 64")));
    let server = Server::new(move |_, _| response(200, "", &bytes));
    scene.line(&format!("build {}/{wheel}#sha256={}", server.url, "0".repeat(64))).ends(2, &["does not match"]);
    scene.line(&format!("build {}/{wheel}?token=secret#sha256={digest} --sbom", server.url)).ok();
    let bill: serde_json::Value = serde_json::from_slice(&scene.read("dist/demo-cuda12-1.0.cdx.json")).unwrap();
    let (package, source) = (&bill["components"][0], &bill["components"][3]);
    assert_eq!(package["hashes"][0]["content"], scene.shell("sha256sum dist/demo-cuda12-1.0-1* | head -c 64"));
    assert_eq!(
        (&source["hashes"][0]["content"], &bill["dependencies"][0]["dependsOn"][0]),
        (&digest.into(), &source["bom-ref"])
    );
    assert_eq!(source["externalReferences"][0]["url"], format!("{}/{wheel}?token=***", server.url));
}

#[test]
fn an_unknown_or_damaged_file_gives_no_output() {
    let scene = Scene::new();
    let wheel = scene.demo_wheel(12, "1.0");
    scene.shell(&format!(
        "head -c 900 {wheel} >cut.whl; head -c 900 /dev/zero >zeros; echo '<html>' >page-1.tar.xz; echo '{{' >redistrib_1.json
         $HOIST build {wheel} --to deb -o good; head -c -40 good/libdemo1* >cut.deb
         mkdir lib; head -c 9000 wheel12*/nvidia/demo/lib/libdemo.so.1 >lib/libdemo.so.1; tar -czf inner-1.tgz lib"
    ));
    for (file, word) in [
        ("cut.whl", "damaged"),
        ("zeros", "nothing that hoist knows"),
        ("page-1.tar.xz", "damaged"),
        ("redistrib_1.json", "not a manifest"),
        ("cut.deb", "cut off"),
        ("inner-1.tgz", "libdemo.so.1 is damaged"),
    ] {
        scene.line(&format!("build {file} --to rpm,deb,module")).ends(2, &[word]);
        assert_eq!(scene.files("dist"), [""; 0]);
        scene.line(&format!("build {wheel} {file} --to rpm,deb,module -o both")).ends(2, &[word]);
        assert!(scene.files("both").iter().all(|path| path.contains("demo") || path.contains("/.")), "{file}");
    }
}
