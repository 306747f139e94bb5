//! Pmodules blocks, built into a tree for Lmod and Environment Modules.

use crate::support::{Rpm, Scene};

pub const ONE_VERSION: &str = "versions: {1.0: }";
const SKIP_MAKE: &str = "pbuild::compile() { :; }";

/// A script that compiles nothing, and installs by running `body`.
pub fn installing(body: &str) -> String {
    format!("{SKIP_MAKE}\npbuild::install() {{\n{body}\n}}")
}

/// A script that installs a program, which runs `body`.
pub fn program(name: &str, body: &str) -> String {
    installing(&format!(
        "mkdir -p \"$PREFIX/bin\" && echo \"#!/bin/sh\n{body}\" >\"$PREFIX/bin/{name}\" && chmod +x \"$PREFIX/bin/{name}\""
    ))
}

fn library_block(scene: &Scene) {
    let body = "mkdir -p $PREFIX/{lib,include}; echo 'int base(void);' >$PREFIX/include/base.h
        echo 'int base(void) { return 42; }' | gcc -xc - -shared -fPIC -o $PREFIX/lib/libbase.so";
    scene.block("base", ONE_VERSION, &installing(body));
}

fn user_block(scene: &Scene, role: &str, flags: &str) -> String {
    let body = format!(
        "mkdir -p $PREFIX/bin; printf '#include <stdio.h>\\n#include <base.h>\\nint main() {{ printf(\"%%d\\\\n\", base()); }}' |
         gcc -xc - -o $PREFIX/bin/user -lbase {flags}"
    );
    scene.block("user", &format!("defaults: {{{role}: [base/1.0]}}\n{ONE_VERSION}"), &installing(&body))
}

#[test]
fn the_usual_steps_unpack_patch_configure_and_install() {
    let scene = Scene::new();
    scene.write(
        "hello-1.2.3/configure",
        "#!/bin/sh\nsed \"s|@PREFIX@|${1#*=}|; s|@WORD@|$2|\" \"${0%/*}/Makefile.in\" >Makefile\n",
    );
    scene.write(
        "hello-1.2.3/Makefile.in",
        "all:\n\techo '#!/bin/sh\\necho old @WORD@ @PREFIX@' >hello\ninstall:\n\tinstall -D hello @PREFIX@/bin/hello\n",
    );
    scene.write("hello-1.2.3/NEWS", "news");
    let sum = scene.shell("mkdir sources; tar czf sources/hello-1.2.3.tgz hello-1.2.3; sha256sum <sources/*");
    let config = format!(
        "defaults:\n  urls: [{{url: 'https://example.invalid/$P-$V_PKG.tgz'}}]\n  docfiles: [NEWS]\n  patch_files: [files/new.patch]\n  \
         configure_args: ['$V_MINOR $V_RELEASE']\nshasums: {{hello-1.2.3.tgz: {}}}\nversions: {{1.2.3-4: }}",
        &sum[..64]
    );
    let block = scene.block("hello", &config, "");
    scene.shell(&format!("mkdir a b; cp hello-*/Makefile.in a; sed s/old/new/ a/Makefile.in >b/Makefile.in; diff -u {{a,b}}/Makefile.in >{block}/files/new.patch || :"));
    scene.shell(&format!("umask 077; $HOIST build {block}@1.2.3-4 --sources sources --tree tree"));
    let prefix = scene.at("tree/software/x86_64/hello/1.2.3-4");
    assert_eq!(
        scene.with_modules(
            "tree",
            "module load hello; hello; echo $HELLO_HOME $HELLO_VERSION; ls $HELLO_PREFIX/share/doc/hello"
        ),
        format!("new 2 4 {prefix}/\n{prefix} 1.2.3-4\nNEWS\nbuild\ndependencies\n")
    );
    assert_eq!(scene.shell("find tree ! -perm -o+r -o -type d ! -perm -o+x"), "");

    scene.shell("echo other >sources/hello-1.2.3.tgz");
    scene
        .line(&format!("build {block} --sources sources --tree tree --force"))
        .ends(2, &["hello-1.2.3.tgz", &sum[..64]]);
    assert_eq!(scene.read("sources/hello-1.2.3.tgz"), b"other\n");
}

#[test]
fn hooks_share_one_shell_and_find_the_helpers() {
    let scene = Scene::new();
    let script = "pbuild::post_prep() { seen=${PWD##*/}; }
        pbuild::pre_configure() { pbuild::add_configure_args 'a b'; seen+=\" ${PWD##*/} ${#CONFIGURE_ARGS[@]}\"; }
        own() { pbuild::use_flag fast && ! pbuild::use_flag fas && seen+=' fast'; }
        pbuild::install() {
          std::version_ge 1.9 && std::version_lt 1.2 1.10 && ! pbuild::module_is_avail none/1 || return
          list=a:b; std::prepend_path list b; std::append_path list c
          echo \"$seen $list $V $V_PKG $V_PATCHLVL $module_version $GROUP\" >$PREFIX/seen
        }";
    let config =
        "defaults: {use_flags: [fast], suffix: -s, build_functions: {compile: [own]}}\nversions: {1.10.3.4-5_x: }";
    let block = scene.block("hooks", config, script);
    scene.line(&format!("build {block} --tree tree")).ok();
    assert_eq!(
        scene.shell("cat tree/software/*/hooks/*/seen"),
        "src build 1 fast b:a:c 1.10.3.4-5_x 1.10.3.4 3.4 1.10.3.4-5_x-s Tools\n"
    );
}

#[test]
fn a_missing_dependency_is_built_and_then_kept_while_it_is_needed() {
    let scene = Scene::new();
    library_block(&scene);
    let user = user_block(&scene, "runtime_deps", "");
    scene.line(&format!("build {user} --tree tree")).ends(0, &["needs base/1.0"]);
    assert_eq!(scene.with_modules("tree", "module load user; user"), "42\n");
    scene.line("check --tree tree --module user/1.0 --node sm=90").ok();

    let removed = "defaults: {relstage: Removed}\nversions: {1.0: }";
    let base = scene.block("base", removed, "");
    scene.line(&format!("build {base} --tree tree")).ends(1, &["user/1.0"]);
    assert_eq!(scene.with_modules("tree", "module load user; user"), "42\n");
    scene.write("tree/software/x86_64/base/1.0/lib/mine", "added later");
    scene.line(&format!("build {} --tree tree", scene.block("user", removed, ""))).ok();
    scene.line(&format!("build {base} --tree tree")).ok();
    assert_eq!(scene.files("tree"), ["tree/software/x86_64/base/1.0/lib/mine"]);
}

#[test]
fn dependencies_come_from_the_sites_tcl_and_lua_modulefiles() {
    let scene = Scene::new();
    scene.write("opt/bin/from-site", "#!/bin/sh\necho site\n");
    scene.write("site/tcl/1", "#%Module\nmodule load lua/2\nset word [string toupper tcl]\nsetenv FROM_TCL $word\n");
    scene.write(
        "site/lua/2.lua",
        format!("prepend_path('PATH', pathJoin('{}', 'bin'))\nsetenv('FROM_LUA', myModuleVersion())", scene.at("opt")),
    );
    let config = format!("defaults: {{build_requires: [tcl/1]}}\n{ONE_VERSION}");
    let block = scene.block("tool", &config, &program("tool", "echo $FROM_TCL $FROM_LUA $(from-site) ${CC-no-CC}"));
    scene
        .line(&format!("build {block} --tree tree"))
        .ends(1, &["config.yaml:3", "tcl/1 is not installed", "MODULEPATH"]);
    scene.shell(&format!("CC=mine MODULEPATH=$PWD/site $HOIST build {block} --tree tree"));
    assert_eq!(
        scene.with_modules("tree", "module load tool; tool; echo $LOADEDMODULES"),
        "TCL 2 site no-CC\ntool/1.0\n"
    );
}

#[test]
fn what_would_not_load_after_the_build_is_not_installed() {
    for (role, flags, words) in [
        ("build_requires", "", "runtime_deps"),
        ("runtime_deps", "-Wl,-rpath,$BUILD_DIR/lib", "gone after the build"),
        ("runtime_deps", "-Wl,-rpath,/usr/local/cuda/lib64/stubs", "stub"),
    ] {
        let scene = Scene::new();
        library_block(&scene);
        scene.line(&format!("build {} --tree tree", user_block(&scene, role, flags))).ends(1, &["bin/user", words]);
        assert_eq!(
            scene.shell("ls -A tree/modulefiles tree/software/*"),
            "tree/modulefiles:\nbase\n\ntree/software/x86_64:\nbase\n"
        );
    }
    let scene = Scene::new();
    library_block(&scene);
    scene
        .line(&format!("build {} --tree tree", user_block(&scene, "build_requires", "-Wl,-rpath,$BASE_LIBRARY_DIR")))
        .ok();
    assert_eq!(scene.with_modules("tree", "module load user; user"), "42\n");
    scene.line("module remove base/1.0 --tree tree").ends(1, &["user/1.0"]);
}

pub fn hierarchy(scene: &Scene) -> String {
    let compiler =
        scene.block("cc1", "defaults: {group: Programming}\nversions: {'{1,2}': }", &program("cc1", "echo $V"));
    scene.write(&format!("{compiler}/modulefile"), "#%Module\nmodule-addgroup Compiler\n");
    let config = format!("defaults: {{group: Compiler, group_deps: {{compiler: {{cc1: [1, 2]}}}}}}\n{ONE_VERSION}");
    scene.block("app", &config, &program("app", "echo $COMPILER $COMPILER_VERSION $(cc1)"))
}

#[test]
fn a_hierarchy_gives_a_module_for_each_compiler() {
    let scene = Scene::new();
    let app = hierarchy(&scene);
    scene.line(&format!("build {app} --tree tree --with cc1/2")).ok();
    assert_eq!(scene.files("tree/modulefiles"), ["tree/modulefiles/app/1.0-cc1-2", "tree/modulefiles/cc1/2"]);
    scene.line(&format!("build {app} --tree tree")).ok();
    assert_eq!(scene.with_modules("tree", "module load cc1/1; module load app/1.0; app"), "cc1 1 1\n");
    assert_eq!(scene.with_modules("tree", "module load app/1.0-cc1-2; app; cc1"), "cc1 2 2\n2\n");
}

#[test]
fn the_modulefiles_dialect_works_under_both_systems() {
    let scene = Scene::new();
    let block = scene.block(
        "my-tool",
        "versions: {1.2.3: }",
        &installing("mkdir -p $PREFIX/{bin,include,lib/pkgconfig,share/man}"),
    );
    let modulefile = "#%Pmodule\nset dont-setenv {LD_LIBRARY_PATH}\nmodule-whatis \"It costs \\$5\"\nmodule-url https://example.org\n\
        module-help \"Two\nlines\"\nsetenv MINE $PREFIX/$P/$V_MINOR\nif {$V_MAJOR > 0} { setenv NEWER yes }\n";
    scene.write(&format!("{block}/modulefile-1.2"), modulefile);
    scene.line(&format!("build {block} --tree tree")).ok();
    let script = "unset MANPATH; module load my-tool; [[ $MANPATH == */share/man:* ]]; echo $MINE $NEWER $MY_TOOL_INCLUDE_DIR $PKG_CONFIG_PATH ${LD_LIBRARY_PATH-none}
        module whatis my-tool 2>&1 | grep -o 'It costs.*'; module help my-tool 2>&1 | grep -x lines; module unload my-tool; echo ${MINE-gone}";
    let prefix = scene.at("tree/software/x86_64/my-tool/1.2.3");
    assert_eq!(
        scene.with_modules("tree", script).replace(&prefix, "P"),
        "P/my-tool/2 yes P/include P/lib/pkgconfig none\nIt costs $5\nlines\ngone\n"
    );
}

#[test]
fn a_sub_package_installs_into_its_parent() {
    let scene = Scene::new();
    let config = format!("defaults: {{sub_packages: [{{name: extra, version: '2'}}]}}\n{ONE_VERSION}");
    let block = scene.block("main", &config, &program("main", "extra"));
    scene.shell(&format!("printf 'extra:\\n  type: sub_package\\n  versions: {{2: }}\\n' >>{block}/files/config.yaml"));
    scene.write(&format!("{block}/build-extra"), program("extra", "echo $P $V"));
    scene.line(&format!("build {block} --tree tree")).ok();
    assert_eq!(scene.with_modules("tree", "module load main; main; ls tree/modulefiles"), "extra 2\nmain\n");
}

#[test]
fn a_module_is_built_again_only_when_its_recipe_changes() {
    let scene = Scene::new();
    let build = |config: &str, word: &str| {
        let block = scene.block("tool", config, &program("tool", &format!("echo {word} $RANDOM$RANDOM")));
        scene.line(&format!("build {block} --tree tree")).ok();
        scene.with_modules("tree", "module load tool; tool")
    };
    let first = build(ONE_VERSION, "first");
    assert_eq!(build("versions: {1.0: {config: {relstage: stable}}}", "first"), first);
    assert!(build(ONE_VERSION, "second").starts_with("second"));
}

#[test]
fn a_block_is_packaged_with_its_modulefile_and_nothing_is_installed() {
    let scene = Scene::new();
    let block = scene.block("tool", ONE_VERSION, &program("tool", "echo $PREFIX"));
    scene.line(&format!("build {block} --to rpm,deb --tree opt")).ok();
    assert!(!scene.path("opt").exists());
    scene.install(Rpm::Old, "root", "dist/*.rpm");
    scene.shell("dpkg-deb -x dist/*.deb deb; diff -r {root,deb}$PWD/opt; mv deb$PWD/opt .");
    assert_eq!(scene.with_modules("opt", "module load tool; tool"), scene.at("opt/software/x86_64/tool/1.0") + "/\n");
}
