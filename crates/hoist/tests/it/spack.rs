//! Spack recipes, from a small repository of our own.

use crate::support::{Ran, Scene};

const PACKAGES: &str = "recipes/spack_repo/site/packages";
const INSTALLS: &str = "has_code = False\ndef install(self, spec, prefix):\n    touch(prefix.done)";

/// `body` starts on line 3.
fn recipe(scene: &Scene, name: &str, body: &str) {
    scene.write("recipes/spack_repo/site/repo.yaml", "repo: {namespace: site, api: v2.2}\n");
    let (class, body) = (name[..1].to_uppercase() + &name[1..], body.replace('\n', "\n    "));
    scene.write(
        &format!("{PACKAGES}/{name}/package.py"),
        format!("from spack.package import *\nclass {class}(Package):\n    {body}\n"),
    );
}

fn hoist(scene: &Scene, command: &str, spec: &str, options: &[&str]) -> Ran {
    scene.hoist(&[&[command, &format!("spack:{spec}"), "--recipes", "recipes", "--tree", "tree"], options].concat())
}

fn resolved(scene: &Scene, spec: &str, options: &[&str]) -> String {
    let shown = hoist(scene, "show", spec, options).ok().stdout.replace(" build_system=generic", "");
    Vec::from_iter(shown.split_whitespace()).join(" ")
}

fn stack() -> Scene {
    let scene = Scene::new();
    recipe(
        &scene,
        "app",
        "version('2')\nversion('1')\nvariant('mpi', default=False, when='@2:')\ndepends_on('mpi@3:', when='+mpi')\ndepends_on('lib@1.5:', when='@2')\ndepends_on('lib')\nconflicts('^lib+old', when='+mpi', msg='too old')\ndepends_on('absent', type='test')",
    );
    recipe(
        &scene,
        "lib",
        "version('develop')\nversion('3', deprecated=True)\nversion('2')\nversion('1.10', preferred=True)\nversion('1.2')\nvariant('old', default=False)\nvariant('gpu', values=any_combination_of('80', '90'))",
    );
    recipe(&scene, "mpich", "version('4')\nversion('1')\nprovides('mpi@:4', when='@4:')\nprovides('mpi@:2')");
    recipe(&scene, "mpi", "virtual = True");
    recipe(&scene, "openmpi", "version('5')\nprovides('mpi@:3')");
    scene
}

#[test]
fn versions_variants_and_providers_are_chosen() {
    let scene = stack();
    for (spec, expected) in [
        ("app", "app@2~mpi ^lib@1.10~old gpu=none"),
        ("app ^lib@1.2 gpu=80,90", "app@1 ^lib@1.2~old gpu=80,90"),
        ("app+mpi", "app@2+mpi ^lib@1.10~old gpu=none ^openmpi@5"),
        ("app+mpi ^mpich", "app@2+mpi ^lib@1.10~old gpu=none ^mpich@4"),
        ("lib@3", "lib@3~old gpu=none"),
    ] {
        assert_eq!(resolved(&scene, spec, &[]), expected);
    }
    scene.write("packages.yaml", "packages:\n  all: {providers: {mpi: [mpich]}}\n  app: {require: +mpi}\n  lib:\n    buildable: false\n    externals: [{spec: lib@1.7, prefix: /opt/lib}]\n");
    assert_eq!(
        resolved(&scene, "app", &["--externals", "packages.yaml"]),
        "app@2+mpi ^lib@1.7~old gpu=none (external, in /opt/lib) ^mpich@4"
    );
}

#[test]
fn a_clash_names_the_lines_that_make_it_and_no_others() {
    let scene = stack();
    let said = hoist(&scene, "show", "app+mpi ^lib+old", &[]).ends(2, &["app/package.py:9", "too old"]).stderr;
    assert!(!said.contains("mpich"), "{said}");
    hoist(&scene, "show", "app@2 ^lib@1.2", &[]).ends(2, &["app/package.py:7: app needs lib@1.5:"]);
    hoist(&scene, "show", "app+mip", &[]).ends(2, &["no variant mip", "mpi"]);
    hoist(&scene, "show", "ap", &[]).ends(2, &["no recipe for ap", "app"]);
    hoist(&scene, "show", "lib ^app", &[]).ends(2, &["does not depend on app"]);
}

#[test]
fn a_recipe_is_read_again_after_an_edit_and_for_another_cpu() {
    let scene = Scene::new();
    recipe(&scene, "a", "import platform\nversion('1' if platform.machine() == 'x86_64' else '2')");
    assert_eq!([&[][..], &["--arch", "aarch64"]].map(|options| resolved(&scene, "a", options)), ["a@1", "a@2"]);
    recipe(&scene, "a", "version('3')\nclass Inner(Builder): pass");
    scene.shell(&format!("sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' {PACKAGES}/a/package.py"));
    assert_eq!(resolved(&scene, "a", &[]), "a@3");
}

fn library_and_user() -> Scene {
    let scene = Scene::new();
    scene.write("base-1.0/base.c", "int base(void) { return OLD; }\n");
    scene.write(&format!("{PACKAGES}/base/fix.patch"), "--- a/base.c\n+++ b/base.c\n@@ -1 +1 @@\n-int base(void) { return OLD; }\n+int base(void) { return NUMBER; }\n");
    let sum = scene.shell("mkdir sources; tar czf sources/base-1.0.tgz base-1.0; sha256sum <sources/base-1.0.tgz");
    let body = format!(
        "url = 'https://example.invalid/base-0.9.tgz'\nversion('1.0', sha256='{}')\nvariant('number', default='42')\ndepends_on('c', type='build')\npatch('fix.patch', when='@1')
def install(self, spec, prefix):
    mkdirp(prefix.lib)
    filter_file('NUMBER', spec.variants['number'].value, 'base.c')
    which('cc')('-shared', '-fPIC', 'base.c', '-o', join_path(prefix.lib, 'libbase.so'))",
        &sum[..64]
    );
    recipe(&scene, "base", &body);
    recipe(
        &scene,
        "user",
        "has_code = False\nversion('2')\ndepends_on('c', type='build')\ndepends_on('base')
@when('^base@1')
def install(self, spec, prefix):
    mkdirp(prefix.bin)
    open('u.c', 'w').write('#include <stdio.h>\\nint base(void); int main() { printf(\"%d\\\\n\", base()); }')
    Executable(spack_cc)('u.c', spec['base'].libs.link_flags, '-o', prefix.bin.user)
def setup_run_environment(self, env):
    env.set('NOTE', f'$HOME [of] {self.spec.version.up_to(1)}')",
    );
    scene
}

#[test]
fn packages_build_against_each_other_and_are_reused() {
    let (scene, sources) = (library_and_user(), ["--sources", "sources"]);
    hoist(&scene, "build", "user ^base number=7", &sources).ok();
    assert_eq!(scene.shell("tree/software/*/user/2/bin/user"), "7\n");
    assert_eq!(
        scene.with_modules("tree", "module load user; user; echo \"$NOTE\" $LOADEDMODULES"),
        "7\n$HOME [of] 2 base/1.0:user/2\n"
    );
    hoist(&scene, "build", "user", &[]).ends(0, &["user/2 is already installed"]);
    hoist(&scene, "build", "user", &["--fresh", "--sources", "sources"]).ok();
    assert_eq!(scene.shell("tree/software/*/user/2/bin/user; tree/software/*/user/2-*/bin/user"), "7\n42\n");
    scene.line("module remove base/1.0 --tree tree").ends(1, &["user/2"]);
}

#[test]
fn a_lock_is_packaged_as_it_stands_and_nothing_is_installed() {
    let scene = library_and_user();
    let link = |hash, kinds, virtuals| {
        format!(r#"{{"hash": "{hash}", "parameters": {{"deptypes": [{kinds}], "virtuals": [{virtuals}]}}}}"#)
    };
    let (compiler, base) = (link("g", r#""build""#, r#""c""#), link("b", r#""build", "link""#, ""));
    scene.write("spec.json", format!(r#"{{"spec": {{"nodes": [
        {{"name": "user", "version": "2", "hash": "u", "dependencies": [{compiler}, {base}]}},
        {{"name": "base", "version": "1.0", "hash": "b", "parameters": {{"number": "9", "cflags": []}}, "dependencies": [{compiler}]}},
        {{"name": "gcc", "version": "12", "hash": "g", "external": {{"path": "/usr", "extra_attributes": {{"compilers": {{"c": "/usr/bin/gcc"}}}}}}}}]}}}}"#));
    scene.line("build spec.json --recipes recipes --sources sources --tree tree --to deb").ok();
    assert!(!scene.path("tree").exists());
    scene.shell("for deb in dist/*.deb; do dpkg-deb -x $deb root; done; mv root$PWD/tree .");
    assert_eq!(scene.with_modules("tree", "module load user; user"), "9\n");
}

#[test]
fn a_bad_recipe_is_named_and_leaves_the_tree_as_it_was() {
    let scene = Scene::new();
    recipe(&scene, "other", &format!("version('1')\ndepends_on('bad')\n{INSTALLS}"));
    recipe(&scene, "good", &format!("version('1')\n{INSTALLS}"));
    scene.write("bad-1.tgz", "not it");
    let wrong_sum = format!(
        "version('1', url='https://example.invalid/bad-1.tgz', sha256='{}')\ndepends_on('good')",
        "0".repeat(64)
    );
    for (body, status, words) in [
        ("version('1'", 2, ["bad/package.py:3", "cannot be read"]),
        ("while True: pass", 2, ["bad/package.py:3", "without end"]),
        ("version('1')\ndepends_on('other')", 2, ["package.py:4", "need each other"]),
        ("version('1')\ndepends_on('good@@')", 2, ["bad/package.py:4", "version"]),
        (&wrong_sum, 2, ["bad/package.py:3", "checksum"]),
        (
            "version('1')\nhas_code = False\ndef install(self, spec, prefix):\n    touch(prefix.half); parse_elf('x')",
            1,
            ["bad/package.py:6", "lacks Spack's `parse_elf`"],
        ),
    ] {
        recipe(&scene, "bad", body);
        hoist(&scene, "build", "bad", &["--sources", "."]).ends(status, &words);
        assert_eq!(scene.files("tree"), [""; 0]);
    }
}

#[test]
fn a_branch_that_moves_is_built_again_unless_it_is_locked() {
    let scene = Scene::new();
    let commit = |word: &str| {
        let git = "git -c user.name=n -c user.email=e";
        scene.shell(&format!(
            "git init -qb main origin; cd origin; echo {word} >word; git add .; {git} commit -qm m; git rev-parse HEAD"
        ))
    };
    let install = "def install(self, spec, prefix):\n    install('word', prefix)";
    recipe(&scene, "lib", &format!("git = 'file://{}'\nversion('main', branch='main')\n{install}", scene.at("origin")));
    recipe(&scene, "app", &format!("version('1')\ndepends_on('lib')\n{INSTALLS}"));
    let builds = |options: &[&str], said: &str, word: &str| {
        hoist(&scene, "build", "app", options).ends(0, &[said]);
        assert_eq!(scene.shell("cat tree/software/*/lib/main/word").trim(), word);
    };
    commit("first");
    builds(&[], "", "first");
    let second = commit("second");
    builds(&["--offline"], "already installed", "first");
    builds(&[], "", "second");
    builds(&["--lock", "lock"], "", "second");
    assert!(scene.shell("cat lock").contains(&format!("git:main@{}", second.trim())));
    commit("third");
    scene.shell("rm -r tree cache");
    builds(&["--lock", "lock", "--locked"], "", "second");
    builds(&["--lock", "lock"], "the source origin changed", "third");
    builds(&["--lock", "lock"], "up to date", "third");
}

#[test]
fn a_source_in_git_is_checked_out_or_carried_in_a_mirror() {
    let scene = Scene::new();
    scene.shell(
        "git init -q origin; cd origin; commit() { echo $1 >word; git add .; git -c user.name=n -c user.email=e commit -qm m; }
         commit tagged; git tag v1; commit later",
    );
    let install = "def install(self, spec, prefix):\n    install('word', prefix)";
    recipe(&scene, "lib", &format!("git = 'file://{}'\nversion('1', tag='v1')\n{install}", scene.at("origin")));
    let builds = |options: &[&str]| {
        hoist(&scene, "build", "lib", options).ok();
        assert_eq!(scene.shell("cat tree/software/*/lib/1/word; rm -r tree cache"), "tagged\n");
    };
    builds(&[]);
    hoist(&scene, "build", "lib", &["--fetch", "carried"]).ok();
    scene.shell("rm -r origin");
    builds(&["--offline", "--sources", "carried"]);
    builds(&["--mirror", &format!("file://{}", scene.at("carried"))]);
}
