//! A module is whole or as it was, whatever happens to its build.

use crate::blocks::{ONE_VERSION, installing, program};
use crate::support::Scene;

/// What comes before `hoist`: nothing, no sandbox, and a user who can have no mount namespace either.
const SETTINGS: [&str; 3] = [
    "",
    "env HOIST_SANDBOX=off",
    "unshare -U --map-user=0 --map-group=0 sh -c 'echo 0 >/proc/sys/user/max_mnt_namespaces && exec \"$@\"' - env HOIST_SANDBOX=off",
];
const BUILD: &str = "$HOIST build blocks/Group/tool --tree tree";
const STATE: &str = "find tree ! -type d -exec md5sum {} + | sort";

fn installed(setting: &str) -> (Scene, String) {
    let scene = Scene::new();
    scene.block("tool", ONE_VERSION, &program("tool", "echo old"));
    let state = scene.shell(&format!("{setting} {BUILD} >&2; {STATE}"));
    (scene, state)
}

#[test]
fn a_failed_build_leaves_the_old_module_as_it_was() {
    for setting in SETTINGS {
        let (scene, before) = installed(setting);
        for (ending, words) in [("false", "build:3"), ("exit 0", "exited before"), ("echo $typo", "typo")] {
            scene.block(
                "tool",
                ONE_VERSION,
                &installing(&format!("rm -rf $PREFIX/*; echo half >$PREFIX/half; {ending}")),
            );
            scene.run("bash", &["-c", &format!("{setting} {BUILD}")]).ends(1, &[words]);
            assert_eq!(scene.shell(STATE), before, "{setting}");
            scene.run("bash", &["-c", &format!("{setting} {BUILD}-new")]).ends(1, &[words]);
            assert_eq!(scene.files("tree-new"), [""; 0]);
        }
    }
}

#[test]
fn a_killed_build_leaves_the_old_module_working_and_blocks_no_later_one() {
    for setting in SETTINGS {
        let (scene, _) = installed(setting);
        scene.block("tool", ONE_VERSION, &installing("echo half >$PREFIX/half; sleep 30"));
        scene.shell(&format!(
            "{setting} {BUILD} >/dev/null 2>&1 &
             for try in {{1..600}}; do [[ -z $(find tree -name half) ]] || break; sleep 0.05; done
             kill -9 $!
             for try in {{1..600}}; do [[ -e tree/software/x86_64/tool/1.0/bin ]] && break; sleep 0.05; done"
        ));
        assert_eq!(
            scene.with_modules("tree", "module load tool; tool; ls $TOOL_HOME"),
            "old\nbin\nshare\n",
            "{setting}"
        );
        scene.block("tool", ONE_VERSION, &program("tool", "echo new"));
        assert_eq!(scene.shell(&format!("{setting} {BUILD} >&2; ls -A tree/software/*/tool")), "1.0\n", "{setting}");
        assert_eq!(scene.with_modules("tree", "module load tool; tool"), "new\n");
    }
}

#[test]
fn of_two_builds_at_once_one_waits_and_finds_it_done() {
    for setting in SETTINGS {
        let scene = Scene::new();
        scene.block(
            "tool",
            ONE_VERSION,
            &format!("pbuild::prep() {{ sleep 0.5; }}\n{}", program("tool", "echo whole")),
        );
        let said = scene.shell(&format!("{setting} {BUILD} 2>&1 & {setting} {BUILD} 2>&1; wait $!"));
        assert_eq!(said.matches("already installed").count(), 1, "{said}");
        assert_eq!(scene.with_modules("tree", "module load tool; tool"), "whole\n");
    }
}

#[test]
fn a_build_writes_only_to_its_prefix() {
    let (scene, before) = installed("");
    let other =
        scene.block("other", ONE_VERSION, &installing(&format!("rm {}", scene.at("tree/modulefiles/tool/1.0"))));
    scene.line(&format!("build {other} --tree tree")).ends(1, &["pbuild::install"]);
    assert_eq!(scene.shell(STATE), before);
}

#[test]
fn a_user_without_root_builds_replaces_and_removes_a_read_only_prefix() {
    let scene = Scene::new();
    let block = scene.block(
        "tool",
        ONE_VERSION,
        &installing("mkdir $PREFIX/data; id -u >$PREFIX/data/user; chmod -R a-w $PREFIX/data"),
    );
    let script = format!(
        "{BUILD}; $HOIST build {block} --tree tree --force; cat tree/software/*/*/*/data/user; $HOIST module remove tool/1.0 --tree tree"
    );
    scene.write("script", script);
    let said = scene.shell(
        "if ((UID)); then bash -e script; else
           cp $HOIST hoist; chown -R nobody .; HOIST=$PWD/hoist setpriv --reuid=nobody --regid=nogroup --clear-groups bash -e script
         fi",
    );
    assert!(!said.lines().any(|line| line == "0"), "{said}");
    assert_eq!(scene.files("tree"), [""; 0]);
}

#[test]
fn a_cycle_of_blocks_is_shown_as_a_path() {
    let scene = Scene::new();
    for (name, other) in [("a", "b"), ("b", "a")] {
        scene.block(name, &format!("defaults: {{build_requires: [{other}/1.0]}}\n{ONE_VERSION}"), "");
    }
    scene.line("build blocks/Group/a --tree tree").ends(2, &["a/1.0 -> b/1.0 -> a/1.0"]);
}
