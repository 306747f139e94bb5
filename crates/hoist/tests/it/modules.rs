//! Module trees.

use crate::fixtures::strings;
use crate::support::Scene;

#[test]
fn both_module_systems_load_a_tree_that_everyone_can_read() {
    let (scene, tree) = (Scene::new(), "a [tree] of $x");
    let wheels = [scene.demo_wheel(12, "1.0"), scene.demo_wheel(13, "1.0")].join(" ");
    for _ in 0..2 {
        scene.shell(&format!("umask 077; $HOIST build {wheels} --tree '{tree}'"));
    }
    assert_eq!(
        scene.shell(&format!(
            "find '{tree}' ! -type l \\( ! -perm -o=r -o -type d ! -perm -o=x -o -perm /022 -o -name '.hoist-*' \\)"
        )),
        ""
    );
    let script = "for major in 12 13; do module load demo/1.0-cuda$major; gcc use.c -ldemo; ./a.out; ls \"$DEMO_HOME/include\"; module unload demo; done
         echo \"${DEMO_HOME-gone}\"; module whatis demo/1.0-cuda12 2>&1 | grep -cF 'A [demo] of $text'";
    // Lmod cannot read a modulefile from such a path, whatever that holds.
    scene.shell(&format!("mkdir plain; cp -r '{tree}/modulefiles' plain"));
    assert_eq!(scene.with_modules("plain", script), "12\ndemo.h\n13\ndemo.h\ngone\n1\n");
}

#[test]
fn components_merge_and_a_needed_module_stays() {
    let scene = Scene::new();
    let wheels = "$TOOLS/wheels/nvidia_{cuda_{nvcc,crt,cccl,runtime},nvvm}-13*";
    scene.shell(&format!("$HOIST build {wheels} --tree tree --merge cuda"));
    scene.write("k.cu", "#include <cstdio>\n__global__ void k() {}\nint main(int n, char **) { if (n > 9) k<<<1, 1>>>(); puts(\"linked\"); }\n");
    assert_eq!(scene.with_modules("tree", "module load cuda/13.5; nvcc -cudart shared k.cu; ./a.out"), "linked\n");

    scene.library(
        "w/nvidia/cu13/lib/libuser.so.1",
        &strings(&["x"]),
        "tree/software/x86_64/cuda/13.5/lib/libcudart.so",
    );
    let wheel = scene.wheel("w", "nvidia-user", "2", "License: MIT\n");
    scene.line(&format!("build {wheel} --tree tree")).ends(0, &["loads cuda/13.5"]);
    assert_eq!(
        scene.with_modules("tree", "module load user; ldd $USER_HOME/lib/libuser.so | grep -c cuda/13.5/lib/libcudart"),
        "1\n"
    );
    assert_eq!(
        scene.line("module list --tree tree").ok().stdout,
        "cuda/13.5      x86_64\nuser/2-cuda13  x86_64   needs cuda/13.5\n"
    );
    scene.line("check tree --node sm=90").ok().prints(&["cuda 13.5", "user 2-cuda13"]);
    scene.line("module remove cuda/13.5 --tree tree").ends(1, &["needed by user/2-cuda13"]);
    scene.line("module remove cuda/13.5 user/2-cuda13 --tree tree").ok();
    assert_eq!(scene.files("tree"), [""; 0]);
}

#[test]
fn what_a_site_made_itself_is_not_replaced() {
    let scene = Scene::new();
    let wheel = scene.demo_wheel(12, "1.0");
    scene.write("tree/modulefiles/demo/1.0-cuda12", "#%Module\n");
    scene.line(&format!("build {wheel} --tree tree")).ends(2, &["hoist did not make it"]);
    assert_eq!(scene.files("tree"), ["tree/modulefiles/demo/1.0-cuda12"]);
}

#[test]
fn a_spec_and_a_finished_package_become_modules() {
    let scene = Scene::new();
    scene.write("tool", "#!/bin/sh\necho ran\n");
    scene.spec(
        "Source: tool",
        "%install\ninstall -D %{SOURCE0} %{buildroot}/usr/libexec/tool\nmkdir %{buildroot}/usr/bin\n\
         ln -s /usr/libexec/tool %{buildroot}/usr/bin\n%post\necho\n%files\n/usr/*/tool",
    );
    scene.build(&["--to", "rpm,deb,module", "--tree", "spec"]).ends(0, &["as a module, demo loses its %post"]);
    scene.shell("$HOIST build dist/*.rpm --tree rpm; $HOIST build dist/*.deb --tree deb");
    for tree in ["spec", "rpm", "deb"] {
        assert_eq!(scene.with_modules(tree, "module load demo/1; tool"), "ran\n");
    }
}
