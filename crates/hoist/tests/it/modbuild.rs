//! `hoist modbuild`, and the files that Pmodules reads.

use crate::blocks::{ONE_VERSION, hierarchy, installing, program};
use crate::support::{Ran, Scene};

fn site() -> Scene {
    let scene = Scene::new();
    let overlays = "Overlays:\n  base:\n    install_root: ${PMODULES_ROOT}\n  Alps:\n    install_root: ${HOME}/alps\n    modulefiles_root: ${HOME}/files\n";
    scene.write("psi/config/Pmodules.yaml", overlays);
    scene.shell("mkdir bin; ln -s $HOIST bin/modbuild");
    scene
}

/// Runs a block's script, of which hoist is the interpreter.
fn script(scene: &Scene, name: &str, words: &str) -> Ran {
    let line = format!(
        "PMODULES_ROOT=$PWD/psi PMODULES_TMPDIR=$PWD/work PATH=$PWD/bin:$PATH blocks/Group/{name}/build {words}"
    );
    scene.run("bash", &["-c", &line])
}

#[test]
fn a_script_installs_into_its_overlay_with_the_files_that_pmodules_reads() {
    let scene = site();
    scene.block("base", "defaults: {relstage: stable}\nversions: {2: }", &program("base", "echo from base"));
    let config = |stage| {
        format!(
            "defaults: {{group: Libraries, overlay: Alps, suffix: -oss, relstage: {stage}, systems: [mine], runtime_deps: [base/2, 'R:listed/1']}}\n{ONE_VERSION}"
        )
    };
    let block = scene.block("tool", &config("unstable"), &program("tool", "echo $(base) $BASE_VERSION $RANDOM$RANDOM"));
    script(&scene, "tool", "1.0 --system other").ends(0, &["skipped"]);
    script(&scene, "tool", "1.0 --system mine --dry-run").ok().prints(&["alps/Libraries/tool/1.0-oss"]);
    assert_eq!(scene.files("home"), [""; 0]);

    script(&scene, "tool", "1.0 --system mine").ok();
    let (files, tool) = ("home/files/Libraries/modulefiles/tool", "home/alps/Libraries/tool/1.0-oss");
    let said =
        scene.shell(&format!("cmp {block}/modulefile {files}/1.0-oss; test -e {block}/pbuild.log; {tool}/bin/tool"));
    assert!(said.starts_with("from base 2 "), "{said}");
    assert_eq!(
        scene.shell(&format!(
            "cat {files}/.{{release,config,deps}}-1.0-oss {tool}/{{.install_dependencies,share/doc/tool/dependencies}}"
        )),
        "unstable\nrelstage: unstable\nsystems: [mine]\nbase/2\nlisted/1\nbase/2\n"
    );

    scene.block("tool", &config("stable"), "false");
    script(&scene, "tool", "1.0 --system mine").ok();
    assert_eq!(scene.shell(&format!("cat {files}/.release-*; {tool}/bin/tool")), format!("stable\n{said}"));

    scene.block("base", "defaults: {relstage: removed}\nversions: {2: }", "");
    script(&scene, "base", "2").ends(5, &["tool/1.0-oss"]);
    scene.block("tool", &config("removed"), "");
    script(&scene, "tool", "1.0 --system mine").ok();
    script(&scene, "base", "2").ok();
    assert_eq!([scene.files("home"), scene.files("psi")].concat(), ["psi/config/Pmodules.yaml"]);
}

#[test]
fn a_hierarchy_has_pmodules_layout() {
    let scene = site();
    hierarchy(&scene);
    script(&scene, "app", "1.0").ok();
    assert_eq!(
        scene.shell("psi/Compiler/app/1.0/cc1/2/bin/app; cat psi/Compiler/modulefiles/cc1/1/app/.deps-1.0"),
        "cc1 2 2\ncc1/1\n"
    );
}

#[test]
fn stopping_after_a_step_publishes_nothing() {
    let scene = site();
    scene.block(
        "tool",
        ONE_VERSION,
        &format!("pbuild::configure() {{ echo once >>log; }}\n{}", installing("cp log $PREFIX")),
    );
    script(&scene, "tool", "1.0 --configure").ok();
    assert_eq!(scene.files("psi"), ["psi/config/Pmodules.yaml"]);
    script(&scene, "tool", "1.0 --disable-cleanup").ok();
    assert_eq!(scene.read("psi/Tools/tool/1.0/log"), b"once\n");
}

#[test]
fn a_prefix_that_was_left_half_made_is_built_and_not_published() {
    let scene = site();
    scene.write("psi/Tools/tool/1.0/half", "");
    scene.block("tool", ONE_VERSION, &program("tool", "echo whole"));
    script(&scene, "tool", "1.0").ok();
    assert_eq!(scene.shell("psi/Tools/tool/1.0/bin/tool; ls psi/Tools/tool/1.0"), "whole\nbin\nshare\n");
}

#[test]
fn the_exit_status_is_modbuilds() {
    let scene = site();
    scene.block("loose", ONE_VERSION, &installing(":"));
    for (defaults, body, status, words) in [
        ("{overlay: Apls}", "", 2, "Alps"),
        ("{relstage: installed}", "", 3, "config.yaml:3"),
        ("{}", "", 3, "make failed"),
        ("{relstage: stable, build_requires: [loose/1.0]}", "", 5, "loose/1.0 is unstable"),
        ("{}", "pbuild::pre_prep() { false; }", 10, "pbuild::pre_prep"),
        ("{}", "pbuild::add_to_group Tools", 42, "group in config.yaml"),
        ("{urls: [{name: absent.tgz}]}", "", 42, "absent.tgz"),
    ] {
        scene.block("tool", &format!("defaults: {defaults}\n{ONE_VERSION}"), body);
        script(&scene, "tool", "1.0").ends(status, &[words]);
    }
    script(&scene, "tool", "9").ends(3, &["1.0"]);
    script(&scene, "tool", "--no-such-flag").ends(1, &["--no-such-flag"]);
    assert_eq!(scene.files("psi"), ["psi/config/Pmodules.yaml"]);
}
