//! The RPMs themselves.

use crate::support::compare::{OLDER_RPM, RENUMBERED, assert_readable, assert_same_packages};
use crate::support::{Rpm, Scene, project};

#[test]
fn the_readme_example_builds_installs_and_runs() {
    let scene = Scene::new();
    let built = scene
        .hoist(&["build", &project("examples/hello/hello.spec")])
        .ends(0, &["Built 2 packages in", "build ", "write "]);
    assert_eq!(built.stdout.lines().count(), 2);
    assert_readable(&scene);
    scene.install(Rpm::Old, "root", "dist/*");
    assert!(scene.shell("root/usr/bin/hello").starts_with("Hello."));
}

#[test]
fn every_feature_matches_rpmbuild() {
    let (scene, spec) = (Scene::new(), project("tests/specs/features.spec"));
    let arguments = ["-bb", "-D", "_binary_payload w3.zstdio", &spec];
    scene.rpm_tool(Rpm::New, "rpmbuild", false, "theirs", &[&arguments[..], &["--nodebuginfo"]].concat()).ok();
    scene.hoist(&["build", &spec]).ok();
    assert_same_packages(&scene, "dist", "theirs/RPMS", &[RENUMBERED]);
    assert_readable(&scene);
    scene.rpm_tool(Rpm::New, "rpmbuild", true, "ours", &[&arguments[..], &["--nodebuginfo"]].concat()).ok();
    assert_same_packages(&scene, "ours/RPMS", "theirs/RPMS", &[RENUMBERED]);
}

#[test]
fn the_source_package_matches_rpmbuild_and_builds_again() {
    let scene = Scene::new();
    let tags = "Source: data\nSource5: other\nPatch: fix\nBuildRequires: gcc >= 4\nBuildConflicts: icc\nExclusiveOS: linux\nSourceLicense: BSD";
    scene.spec(tags, "%install\ninstall -Dm644 %{SOURCE0} %{buildroot}/opt/data\n%files\n/opt/data\n%changelog\n* Mon Jan 01 2024 Tests\n- First.");
    scene.shell("echo data >data; echo other >other; echo fix >fix; chmod 644 *.spec data other fix");
    scene.build(&["--to", "rpm,srpm"]).ok();
    scene.shell("mkdir source; mv dist/*.src.rpm source");
    let sources = format!("_sourcedir {}", scene.at(""));
    scene
        .rpm_tool(
            Rpm::New,
            "rpmbuild",
            false,
            "theirs",
            &["-bs", "-D", &sources, "-D", "_source_payload w3.zstdio", "demo.spec"],
        )
        .ok();
    let expanded: crate::support::compare::Allowed =
        &[(&["Spec"], "it holds the build's paths"), (&["Cookie"], "only rpmbuild's own rebuild reads it")];
    assert_same_packages(&scene, "source", "theirs/SRPMS", &[expanded, OLDER_RPM]);
    for source in ["source", "theirs/SRPMS"] {
        scene.shell(&format!("rm -rf again; $HOIST build {source}/*.src.rpm -o again; diff -r dist again"));
    }
}

#[test]
fn every_codec_gives_a_package_that_rpm_installs() {
    let scene = Scene::new();
    // The large file spans several pieces.
    scene.spec("", "%install\nmkdir -p %{buildroot}/opt; cd %{buildroot}/opt; seq 1300000 >large; truncate -s 34M large; echo x >small\n%files\n/opt/*");
    for (codec, name) in [
        ("fast", "zstd"),
        ("small", "zstd"),
        ("gzip:1", "gzip"),
        ("xz:0", "xz"),
        ("bzip2:1", "bzip2"),
        ("lzma:0", "lzma"),
        ("none", "(none)"),
    ] {
        scene.build(&["--compress", codec, "-j", "2"]).ok();
        assert_eq!(scene.query("demo", "--qf=%{PAYLOADCOMPRESSOR}"), name);
        assert_readable(&scene);
        scene.install(Rpm::Old, &codec.replace(':', ""), "dist/*");
        scene.shell(&format!(
            "$HOIST cache clear; $HOIST build demo.spec -j1 --compress {codec} -o serial; diff -r dist serial"
        ));
    }
    scene.build(&["--compress", "zstd:99"]).ends(2, &["levels 1 to 22"]);
}

#[test]
fn dnf_and_zypper_install_a_package_without_an_md5() {
    let scene = Scene::new();
    scene.spec("", "%install\nmkdir -p %{buildroot}/opt; echo here >%{buildroot}/opt/file\n%files\n/opt/file");
    scene.build(&[]).ok();
    assert_eq!(scene.query("demo", "--qf=%{SIGMD5}"), "(none)");
    scene.shell("unshare -r dnf -qy --installroot $PWD/dnf --releasever 9 --setopt=reposdir=/none install dist/*.rpm");
    scene.shell("unshare -r zypper -qn --root $PWD/zypper --no-gpg-checks install --allow-unsigned-rpm dist/*.rpm");
    assert_eq!(scene.shell("cat dnf/opt/file zypper/opt/file"), "here\nhere\n");
}

#[test]
fn devices_icons_keys_and_policies_match_rpmbuild() {
    let scene = Scene::new();
    scene.write("icon.xpm", "/* XPM */\n");
    let sections = "%install\necho module >demo.pp\n%sepolicy\n%semodule -t strict,mls demo.pp\n\
        %files\n%dev(c, 195, 255) %attr(660, root, root) /dev/nvidiactl\n%changelog\n* Mon Jan 01 2024 Tests\n- First.";
    scene.spec("Icon: icon.xpm", sections);
    scene.build(&[]).ok();
    // conda-forge's rpm is built without SELinux.
    scene.build_theirs(Rpm::Old, "_target_platform x86_64-vendor-linux");
    assert_same_packages(&scene, "dist", "theirs/RPMS", &[OLDER_RPM]);
}

#[test]
fn a_doc_that_links_out_of_the_sandbox_leaks_nothing() {
    let scene = Scene::new();
    scene.write("home/secret", "secret");
    let home = scene.at("home");
    for files in ["%doc out/secret", "/opt/out/secret", "%doc ../../../../../../home/secret"] {
        scene.spec("", &format!("%install\nmkdir %{{buildroot}}/opt; ln -s {home} out; ln -s {home} %{{buildroot}}/opt/out\n%files\n/opt/out\n{files}"));
        assert_ne!(scene.build(&[]).status, Some(0), "{files}");
        assert!(scene.files("dist").is_empty());
    }
}

#[test]
fn a_path_through_a_symlink_of_the_build_root_is_found() {
    let scene = Scene::new();
    scene.spec("", "%install\ncd %{buildroot}; mkdir -p usr/lib; ln -s /usr/lib lib; echo x >usr/lib/file\n%files\n%exclude /lib\n/lib/f*");
    scene.build(&[]).ok();
    assert_eq!(scene.query("demo", "-l"), "/lib/file\n");
}

#[test]
fn show_lists_packages_sources_and_steps() {
    let scene = Scene::new();
    let spec = project("examples/cudnn.spec");
    let shown = scene.hoist(&["show", &spec, "--arch", "arm64", "--for", "el9", "--json"]).ok();
    let plan: serde_json::Value = serde_json::from_str(&shown.stdout).unwrap();
    let names: Vec<_> =
        plan["packages"].as_array().unwrap().iter().map(|package| package["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["cudnn", "cudnn-devel", "cudnn-static"]);
    assert_eq!(plan["packages"][1]["requires"][0], "cudnn(aarch-64) = 9.6.0.74-1.el9");
    assert_eq!(plan["sources"][0]["name"], "cudnn-linux-sbsa-9.6.0.74_cuda12-archive.tar.xz");
    assert_eq!(plan["steps"][1]["name"], "install");
    assert!(scene.hoist(&["show", &spec]).ok().stdout.contains("/usr/lib64/*.so.*"));
    assert_eq!(scene.hoist(&["build", &spec, "--dry-run"]).ok().stdout.lines().count(), 3);
    // No code had to run, so no sandbox was started.
    assert!(!scene.path("cache/work-v1").exists() && !scene.path("dist").exists());
}
