//! `hoist inspect`, `hoist diff` and `hoist probe`.

use serde_json::json;

use crate::fixtures::{container, kernels, strings};
use crate::support::{Scene, cuobjdump, tools};

#[test]
fn the_listing_of_nvidias_libraries_is_cuobjdumps() {
    let (scene, nvidia) = (Scene::new(), format!("{}/cuda/nvidia", tools()));
    let (new, old) = (cuobjdump::newest(), format!("{}/bin/cuobjdump", tools()));
    for (judge, file, cuda) in [
        (&old, "nvjpeg/lib/libnvjpeg.so.11", "11.8"),
        (&new, "nvjpeg/lib/libnvjpeg.so.12", "12.9"),
        (&new, "cu13/lib/libnvjpeg.so.13", "13.4"),
        (&new, "cuda_runtime/lib/libcudadevrt.a", "12.9"),
        (&new, "cu13/lib/libcudadevrt.a", "13.5"),
    ] {
        let path = format!("{nvidia}/{file}");
        cuobjdump::assert_same_listing(&scene, judge, &path);
        assert_eq!(scene.hoist(&["inspect", "--json", &path]).json()["files"][0]["cuda"], cuda, "{file}");
    }
}

#[test]
fn what_nvcc_compiles_is_listed_and_judged() {
    let scene = Scene::new();
    scene.write("k.cu", "__global__ void k(int *p) { *p = 1; }\n");
    scene.write("none.cu", "int none(void) { return 0; }\n");
    scene.shell(
        "nvcc=$TOOLS/cuda/nvidia/cu13/bin/nvcc; code() { echo -gencode arch=compute_$1,code=${2:-sm}_$1; }
         $nvcc -c k.cu --concat $(code 80; code 90a; code 100f; code 120 compute) -o concat.o
         $nvcc -c k.cu -Xcompiler -fPIC $(code 80) -o sass.o; gcc -shared sass.o -o libsass.so
         $nvcc -cubin k.cu -arch sm_90a -o k.cubin; $nvcc -c none.cu $(code 75) -o none.o",
    );
    cuobjdump::assert_same_listing(&scene, &cuobjdump::newest(), "concat.o");
    assert_eq!(scene.line("inspect --json k.cubin").json()["files"][0]["gpu"]["sass"], json!({"90a": 1}));
    for (arguments, expected) in [
        ("concat.o --node sm=86+90+103", "native"),
        ("concat.o --node sm=110", "fails gpu-code"),
        ("concat.o --node sm=121,cuda=13.5", "jit gpu-code"),
        ("concat.o --node sm=121,driver=580.95.05", "fails ptx"),
        ("concat.o --node sm=121,driver=610", "unknown ptx"),
        // Only its cubin tells this one's release.
        ("libsass.so --node sm=80,driver=570", "fails driver"),
        ("libsass.so --node sm=80,driver=580", "native"),
        ("none.o --node sm=90", "native"),
    ] {
        assert_eq!(scene.verdict(arguments), expected, "{arguments}");
    }
}

#[test]
fn every_kind_of_input_gives_the_same_listing() {
    let scene = Scene::new();
    let source =
        kernels("80 90a 90/8.5") + &container(".cask_resource", "100f") + &strings(&["libnvrtc.so.12", "see %s.so"]);
    scene.library("tree/usr/lib/libdemo.so.1", &source, "-Wl,-rpath,'$ORIGIN/../x' -lm");
    scene.spec("", "%install\ncp -a %{_sourcedir}/tree/usr %{buildroot}\n%files\n/usr/lib/*");
    scene
        .rpm_tool(
            crate::support::Rpm::Old,
            "rpmbuild",
            false,
            "top",
            &["-bb", "-D", &format!("_sourcedir {}", scene.at("")), "demo.spec"],
        )
        .ok();
    scene
        .write("deb/DEBIAN/control", "Package: demo\nVersion: 1\nArchitecture: amd64\nMaintainer: m\nDescription: d\n");
    scene.write("conda/info/index.json", r#"{"name": "demo", "version": "1", "subdir": "linux-64"}"#);
    scene.write("conda/info/paths.json", r#"{"paths": []}"#);
    scene.shell(
        "tar -C tree -cJf a.tar.xz usr; cp -a tree/usr deb; dpkg-deb -b deb a.deb; cp -a tree w; cp top/RPMS/*/demo-1*.rpm a.rpm
         makeself --quiet --xz tree a.run label 'touch ran'; tar -C tree --zstd -cf pkg-a.tar.zst usr
         tar -C conda --zstd -cf info-a.tar.zst info; echo {} >metadata.json; zip -q0 a.conda metadata.json *-a.tar.zst",
    );
    let wheel = scene.wheel("w", "demo", "1", "");
    for input in ["tree", "tree/usr/lib/libdemo.so.1", "a.tar.xz", "a.rpm", "a.deb", "a.run", "a.conda", &wheel] {
        let file = scene.line(&format!("inspect --json {input}")).ok().json()["files"][0].take();
        assert!(file["path"].as_str().unwrap().ends_with("usr/lib/libdemo.so.1"), "{file}");
        assert_eq!(file["gpu"]["sass"], json!({"80": 1, "90a": 1, "100f": 1}), "{input}");
        assert_eq!((&file["gpu"]["ptx"], &file["gpu"]["embedded"]["sass"]), (&json!({"90": 1}), &json!({"100f": 1})));
        assert_eq!((&file["cuda"], &file["driver"], &file["cpu"]), (&json!("12.5"), &json!("525"), &json!("x86_64")));
        assert_eq!((&file["dlopen"], &file["run_path"]), (&json!(["libnvrtc.so.12"]), &json!(["$ORIGIN/../x"])));
        assert_eq!(file["needed"][0], "libm.so.6");
        assert_eq!(scene.verdict(&format!("{input} --node sm=70")), "fails gpu-code");
    }
    scene.line("inspect tree").ok().prints(&["80 (1) 90a (1) 100f (1)", "driver 525", "1 lie outside"]);
    assert!(!scene.path("ran").exists());
    scene.line("inspect demo.spec").ends(2, &["no binary"]);
}

#[test]
fn a_damaged_file_is_unknown_and_never_without_code() {
    let scene = Scene::new();
    scene.library("libdemo.so", &kernels("90"), "");
    scene.shell("gcc -c fixture.c; ar rc libwhole.a fixture.o; head -c -100 libwhole.a >libcut.a; head -c 9000 libdemo.so >libcut.so");
    let whole = scene.read("libdemo.so");
    let start = whole.windows(4).position(|bytes| bytes == [0x50, 0xed, 0x55, 0xba]).unwrap();
    // The magic number, the container's size, the entry's kind, and its header's size.
    for (name, offset, byte) in
        [("libmagic.so", 0, 0), ("libsize.so", 12, 9), ("libkind.so", 16, 0x77), ("libheader.so", 20, 0)]
    {
        let mut bytes = whole.clone();
        bytes[start + offset] = byte;
        scene.write(name, bytes);
    }
    for name in ["libcut.a", "libcut.so", "libmagic.so", "libsize.so", "libkind.so", "libheader.so"] {
        assert!(
            scene.line(&format!("inspect --json {name}")).ok().json()["files"][0]["gpu"]["unknown"].is_string(),
            "{name}"
        );
        assert!(!scene.line(&format!("inspect {name}")).prints(&["unknown"]).stdout.contains("none"));
        assert!(scene.verdict(&format!("{name} --node sm=80")).starts_with("unknown"), "{name}");
    }
}

#[test]
fn diff_tells_files_dependencies_sonames_and_gpu_support() {
    let scene = Scene::new();
    scene.library("old/lib/libdemo.so.1", &kernels("70 80 90 90/8.5"), "");
    scene.library("new/lib/libdemo.so.2", &kernels("80 90a 100 100/9.0"), "-lm");
    scene.shell("echo a | tee old/same new/same >old/edited; echo b >new/edited; mkdir v-1; cp -a old/* v-1; tar --owner=user:9 -czf v.tgz v-1");
    scene.line("diff old v.tgz").ok().prints(&["No differences"]);
    let (old, new) = (scene.wheel("old", "demo", "1", "Requires-Dist: six\n"), scene.wheel("new", "demo", "2", ""));
    let ran = scene.hoist(&["diff", &old, &new]).ok().prints(&[
        "sm_70 dropped, sm_100 added, sm_90 to sm_90a",
        "CUDA 12 to 13, driver 525 to 580",
        "~ version: 1 to 2",
        "- libdemo.so.1\n  + libdemo.so.2",
        "- requires six\n  + links to libm.so.6",
        "~ edited: content",
    ]);
    assert!(!ran.stdout.contains("same"));
    assert_eq!(scene.hoist(&["diff", "--json", &old, &new]).json()["files"]["added"], json!(["lib/libdemo.so.2"]));
}

#[test]
fn probe_writes_a_class_that_check_reads() {
    let scene = Scene::new();
    scene.write(
        "bin/nvidia-smi",
        "#!/bin/sh\ncase $1 in '') echo '| NVIDIA-SMI 535.104.05  Driver Version: 535.104.05  CUDA Version: 12.2 |';;\n\
         *) echo 'NVIDIA A100-SXM4-80GB, 535.104.05, 8.0'; echo 'NVIDIA H100 PCIe, 535.104.05, 9.0';; esac\n",
    );
    scene.library("driver/libcuda.so.1", "", "-lc");
    scene.library("stubs/libnvidia-ml.so.1", "", "-nostdlib");
    scene.library("libdemo.so", &kernels("80 90/8.5"), "");
    let probe = "PATH=$PWD/bin:$PATH LD_LIBRARY_PATH=$PWD/driver:$PWD/stubs $HOIST probe --name 'gpu 1'";
    let node =
        serde_json::from_str::<serde_json::Value>(&scene.shell(&format!("{probe} --json"))).unwrap()["nodes"]["gpu 1"]
            .take();
    assert_eq!((&node["sm"], &node["driver"], &node["cuda"]), (&json!([80, 90]), &json!("535.104.05"), &json!("12.2")));
    let libraries = node["driver-libraries"].as_array().unwrap();
    assert!(libraries.contains(&json!("libcuda.so.1")));
    let facts = scene.shell("echo $(uname -m) $(getconf PAGESIZE) $(ldd --version | sed -n '1s/.* //p')");
    assert_eq!(format!("{} {} {}\n", node["cpu"], node["page-size"], node["glibc"]).replace('"', ""), facts);
    scene.shell(&format!("{probe} >>site.toml"));
    scene
        .line("check libdemo.so")
        .ends(1, &["gpu 1"])
        .prints(&["PTX 8.5 needs driver 555.42.02; gpu 1 has 535.104.05"]);
}
