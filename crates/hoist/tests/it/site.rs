//! Many packages with one command: their order, what each sees, and what is built again.

use crate::server::{Server, response};
use crate::support::{Ran, Rpm, Scene, tools};

/// Writes `NAME.spec`, which installs `/usr/share/NAME/file`: those of its `needs`, then its own name.
pub fn link(scene: &Scene, name: &str, needs: &[&str], tags: &str, script: &str) {
    let (required, files) = (
        String::from_iter(needs.iter().map(|need| format!("BuildRequires: {need}\n"))),
        String::from_iter(needs.iter().map(|need| format!(" /usr/share/{need}/file"))),
    );
    scene.write(
        &format!("{name}.spec"),
        format!(
            "Name: {name}\nVersion: 1\nRelease: 1\nSummary: s\nLicense: MIT\n{required}{tags}\n%description\nd\n%install\n{script}
mkdir -p %{{buildroot}}/usr/share/{name}\n{{ cat /dev/null{files}; echo {name}; }} >%{{buildroot}}/usr/share/{name}/file\n%files\n/usr/share/{name}\n"
        ),
    );
}

pub fn chain() -> Scene {
    let scene = Scene::new();
    [("a", &[][..]), ("b", &["a"]), ("c", &["b"]), ("z", &[])]
        .into_iter()
        .for_each(|(name, needs)| link(&scene, name, needs, "", ""));
    scene.write(
        "site.toml",
        String::from_iter(["c", "z", "b", "a"].map(|name| format!("[packages.{name}]\ninput = '{name}.spec'\n"))),
    );
    scene
}

pub fn content(scene: &Scene, name: &str) -> String {
    scene.shell(&format!("bsdtar -xOf {} ./usr/share/{name}/file", scene.package(name))).replace('\n', " ")
}

/// The names of the jobs that ended in this way.
fn jobs(ran: &Ran, status: &str) -> String {
    let all = ran.json()["jobs"].as_array().unwrap().clone();
    let mut names =
        Vec::from_iter(all.iter().filter(|job| job["status"] == status).map(|job| job["name"].as_str().unwrap()));
    names.sort();
    names.join(" ")
}

#[track_caller]
fn builds(scene: &Scene, options: &str, expected: &str, words: &[&str]) {
    assert_eq!(jobs(&scene.line(&format!("build --json {options}")).ends(0, words), "built"), expected);
}

#[test]
fn specs_out_of_order_see_each_others_files_and_a_cycle_is_a_path() {
    let scene = chain();
    scene.line("build c.spec b.spec a.spec").ok().prints(&["dist/c-1-1.x86_64.rpm"]);
    assert_eq!(content(&scene, "c"), "a b c ");
    scene.line("build c.spec b.spec a.spec --tree tree -o unused").ok();
    assert_eq!(
        (scene.read("tree/software/x86_64/c/1/share/c/file"), scene.files("unused").len()),
        (b"a\nb\nc\n".into(), 0)
    );
    link(&scene, "one", &[], "", "");
    link(&scene, "two", &["one"], "", "");
    scene.line("build two.spec one.spec --to deb -o debs").ok();
    assert_eq!(
        scene.shell("dpkg-deb --fsys-tarfile debs/two_* | tar -xO ./usr/share/two/file; test ! -e site.lock"),
        "one\ntwo\n"
    );

    // By a path, and by what another requires. A mount under /usr rules out an overlay.
    link(&scene, "b", &[], "Requires: z", "");
    link(
        &scene,
        "c",
        &[],
        "BuildRequires: /usr/share/b/file",
        "grep z /usr/share/z/file; touch /usr/share/z/other && exit 1",
    );
    scene.shell("unshare -rm sh -ec 'mount -t tmpfs none /usr/games; $HOIST build c.spec b.spec z.spec'");

    link(&scene, "a", &["c"], "", "");
    link(&scene, "b", &["a"], "", "");
    scene
        .line("build c.spec b.spec a.spec")
        .ends(2, &["c.spec -> b.spec -> a.spec -> c.spec", "c.spec needs /usr/share/b/file"]);
}

#[test]
fn only_what_changed_is_built_again_with_the_reason() {
    let scene = chain();
    builds(&scene, "", "a b c z", &["a is built, since it has not been built"]);
    builds(&scene, "", "", &["all is up to date"]);
    scene.shell("touch *.spec; echo '# a word' >>b.spec");
    scene.line("build --dry-run").ends(0, &["c would be built, since its dependency b changes"]);
    builds(&scene, "", "b c", &["b is built, since b.spec changed"]);
    scene.shell("rm dist/a-*; echo >>dist/z-1-1.x86_64.rpm");
    builds(&scene, "", "a z", &["a-1-1.x86_64.rpm is missing", "z-1-1.x86_64.rpm changed"]);
    builds(&scene, "--only b --compress fast", "a b", &["the option compress changed"]);
    builds(&scene, "", "a b", &[]);

    link(&scene, "z", &[], "Source0: data", "cat %{SOURCE0}");
    scene.shell("head -c 200000 /dev/zero >data");
    builds(&scene, "", "z", &[]);
    scene.shell("cp -p data old; printf 1 | dd of=data conv=notrunc 2>&1; touch -r old data");
    builds(&scene, "", "z", &["the source data changed"]);
    scene.shell("cp /usr/bin/true cc; unshare -rm sh -ec 'mount --bind cc /usr/bin/make; $HOIST build --only z' 2>&1 | grep \"host's make changed\"");
}

#[test]
fn what_a_recipe_takes_from_the_host_is_watched() {
    let scene = chain();
    scene.shell("mkdir -p kit/include lib/dpkg/info lib/rpm; echo 1 | tee kit/include/kit.h >lib/dpkg/info/libkit-dev:amd64.md5sums");
    builds(&scene, "--only z --bind kit", "z", &[]);
    builds(&scene, "--only z --bind kit", "", &[]);
    scene.shell("cp -p kit/include/kit.h then; echo 2 >kit/include/kit.h; touch -r then kit/include/kit.h");
    builds(&scene, "--only z --bind kit", "z", &["/kit changed"]);

    link(&scene, "kit", &[], "Provides: kit-devel", "");
    scene.shell(
        "$HOIST build kit.spec -o old; sed -i 's/^Version: 1/Version: 2/' kit.spec; $HOIST build kit.spec -o new",
    );
    link(&scene, "b", &[], "BuildRequires: kit-devel", "");
    let after = |change: &str| {
        let build = "unshare -rm sh -ec 'mount --bind lib /var/lib; $HOIST build --nodeps' 2>&1";
        scene.shell(&format!("{change}; {build} | grep -e 'is built, since' -e 'all is up to date'"))
    };
    let install = |from| format!("{} --dbpath $PWD/lib/rpm -U --justdb --nodeps {from}", Rpm::Old.tool("rpm"));
    after("true");
    for change in ["echo 2 >lib/dpkg/info/libkit-dev:amd64.md5sums".into(), install("old/*"), install("new/*")] {
        let said = after(&change);
        assert!(said.contains("b is built, since the host's kit-devel package changed"), "{said}");
        assert_eq!(said.lines().count(), 2, "{said}");
    }
    assert!(after(&install("dist/z-*")).contains("all is up to date"));
}

#[test]
fn a_failure_stops_only_what_depends_on_it() {
    let scene = chain();
    link(&scene, "b", &["a"], "", "echo the reason; false");
    let ran = scene.line("build --json").ends(1, &["b.spec:10", "the reason", "c is not built, since b failed"]);
    assert_eq!(["built", "failed", "blocked"].map(|status| jobs(&ran, status)), ["a z", "b", "c"]);
    assert!(scene.shell("cat cache/logs-v1/b-????????.log").contains("the reason"));
    link(&scene, "b", &["a"], "Requires: %unknown", "");
    let ran = scene.line("build --json --dry-run --force").ends(2, &["%unknown"]);
    assert_eq!(["due", "failed", "blocked"].map(|status| jobs(&ran, status)), ["a z", "b", "c"]);
    scene.write("b.spec", "Name: b\n%if\n");
    assert_eq!(jobs(&scene.line("build --json").ends(2, &["b.spec:2"]), "blocked"), "c");
    for (text, words) in [
        ("[packages.a]\ninput = 'a.spec'\nverions = []", ["site.toml:3", "verions"]),
        ("\n[packages.a]\ninput = 'a.spec'\nneeds = ['y']", ["site.toml:2", "no package"]),
        ("[packages.a]\ninput = 'a.spec'\nversions = ['2']", ["site.toml:1", "{version}"]),
        ("[packages.a]\ninput = 'y.spec'", ["site.toml:1", "y.spec"]),
        ("[packages.a]\ninput = ''", ["site.toml:1", "has no input"]),
        ("", ["nothing to build", "[packages.NAME]"]),
    ] {
        scene.write("site.toml", text);
        scene.line("build").ends(2, &words);
    }
}

#[test]
fn each_kind_of_recipe_meets_the_needs_of_each_other() {
    let scene = Scene::new();
    scene.shell("mkdir -p vendor-2.0/{lib,include}; echo 'int vendor(void);' >vendor-2.0/include/vendor.h
        echo 'int vendor(void) { return 7; }' | gcc -xc - -shared -Wl,-soname,libvendor.so.2 -o vendor-2.0/lib/libvendor.so.2");
    let compile = |name: &str, library: &str, more: &str| {
        format!(
            "echo 'int {library}(); int {name}() {{ return {library}() + 1; }}' | gcc -xc - -shared -o lib{name}.so -l{library} {more}"
        )
    };
    let script = format!(
        "pbuild::compile() {{ {}; }}\npbuild::install() {{ install -D -t $PREFIX/lib libblock.so; }}",
        compile("block", "vendor", "")
    );
    scene.block("block", "versions:\n  1.5:\n    config: {runtime_deps: [vendor/2.0]}", &script);
    scene.write("spack_repo/site/repo.yaml", "repo: {namespace: site, api: v2.2}\n");
    let recipe = |version: &str| {
        format!(
            "from spack.package import *\nclass Pkg(Package):\n    has_code = False\n    {version}\n    version('3')\n    depends_on('block@1.5:')
    def install(self, spec, prefix):\n        mkdirp(prefix.lib)\n        cd(prefix.lib)\n        which('sh')('-c', \"{}\" + spec['block'].prefix.lib)\n",
            compile("pkg", "block", "-L")
        )
    };
    scene.write("spack_repo/site/packages/pkg/package.py", recipe(""));
    link(
        &scene,
        "top",
        &[],
        "BuildRequires: pkg >= 3, vendor-devel",
        "echo 'int pkg(); int main() { return pkg() != 9; }' | gcc -xc - -include vendor.h -lpkg; ./a.out",
    );
    scene.write(
        "site.toml",
        "tree = 'tree'\nrecipes = ['.']\n[packages]\ntop.input = 'top.spec'\npkg.input = 'spack:pkg'\nblock.input = 'blocks/Group/block'
vendor = { input = 'vendor-{version}', versions = ['2.0'], license = 'MIT' }\n",
    );
    builds(&scene, "", "block 1.5 pkg top vendor 2.0", &[]);
    assert_eq!(scene.with_modules("tree", "module load pkg; echo $LOADEDMODULES"), "vendor/2.0:block/1.5:pkg/3\n");
    builds(&scene, "", "", &[]);
    let inode = || scene.shell("stat -c %i.%z tree/software/x86_64/pkg/3/lib/libpkg.so");
    let before = inode();
    scene.shell("echo >>vendor-2.0/include/vendor.h");
    builds(&scene, "", "block 1.5 pkg top vendor 2.0", &["the source vendor-2.0 changed"]);
    assert_ne!(inode(), before);

    scene.write("spack_repo/site/packages/pkg/package.py", recipe("version('4')"));
    builds(&scene, "--locked", "pkg top", &[]);
    assert_eq!(scene.shell("ls tree/modulefiles/pkg"), "3\n");
    builds(&scene, "", "pkg top", &[]);
    assert!(scene.shell("cat site.lock").contains("\"pkg 4\""));
}

#[test]
fn a_lock_file_and_a_directory_of_sources_serve_an_air_gapped_host() {
    let server = Server::new(|number, _| response(200, "", if number < 1 { b"first" } else { b"other" }));
    let scene = chain();
    link(
        &scene,
        "z",
        &[],
        &format!("Source0: {}/data", server.url.replace("//", "//me:hunter2@")),
        "grep first %{SOURCE0}",
    );
    scene.line("build --locked").ends(2, &["site.lock", "does not exist"]);
    scene.line("build --fetch carried").ok().prints(&["carried/data"]);
    let lock = scene.shell("cat site.lock");
    assert!(
        lock.contains(scene.shell("printf first | sha256sum | head -c 64").as_str())
            && lock.contains(&format!("{}/data", server.url)),
        "{lock}"
    );
    scene.shell("rm -r cache home/.local");
    scene.line("build --locked").ends(2, &["does not match"]);
    builds(&scene, "--locked --offline --sources carried", "z", &[]);
    scene.shell("grep -r hunter2 cache site.lock dist && exit 1; echo >>carried/data");
    scene
        .line("build --locked --offline --sources carried")
        .ends(2, &["z departs from site.lock", "data has the checksum"]);
    scene.shell("sed -i 's/^Version: 1/Version: 2/' a.spec");
    scene.line("build --locked").ends(2, &["a 2 is not listed"]);
    assert_eq!(scene.shell("cat site.lock"), lock);
}

#[test]
fn builds_and_their_makes_share_one_budget() {
    let scene = Scene::new();
    // Each step notes when it starts and ends. The first waits until three run, so that the budget is seen to be used.
    scene.write("Makefile", format!("all: 1 2 3 4\n1 2 3 4:\n\techo + >>{0}; timeout 60 sh -c 'until [ $$(grep -c + {0}) -ge 3 ]; do sleep 0.05; done'; echo - >>{0}\n", scene.at("steps")));
    ["a", "b"]
        .into_iter()
        .for_each(|name| link(&scene, name, &[], "", &format!("%make_build -f {}", scene.at("Makefile"))));
    scene.line("build a.spec b.spec -j 3 --no-sandbox").ok();
    let step = |count: &mut i32, line: &str| {
        *count += if line == "+" { 1 } else { -1 };
        Some(*count)
    };
    let counts = scene.shell("cat steps").lines().scan(0, step).max();
    assert_eq!(counts, Some(3));

    scene.write("Makefile", "all:\n\techo $(MAKEFLAGS) | grep jobserver\n");
    link(
        &scene,
        "a",
        &[],
        "Source0: Makefile",
        "make -j3 -f %{SOURCE0}; make -f %{SOURCE0} && exit 1; ninja --version",
    );
    link(&scene, "b", &[], "", "");
    scene.line("build a.spec b.spec -j 3").ok();
}

#[test]
fn ninja_joins_the_jobserver_and_so_does_a_make_that_it_starts() {
    let scene = Scene::new();
    scene.write("Makefile", format!("all:\n\techo $(MAKEFLAGS) >>{}\n", scene.at("flags")));
    let steps = format!("echo $$MAKEFLAGS >{} && make -j3 -f {}", scene.at("flags"), scene.at("Makefile"));
    scene.write("build.ninja", format!("rule step\n command = {steps}\nbuild all: step\n"));
    link(&scene, "a", &[], "", &format!("ninja -j3 -f {}", scene.at("build.ninja")));
    link(&scene, "b", &[], "", "");
    scene.shell(&format!("mkdir bin; ln -s {}/bin/ninja bin", tools()));
    scene.shell("PATH=$PWD/bin:$PATH $HOIST build a.spec b.spec -j 3 --no-sandbox");
    assert_eq!(scene.shell("grep -o 'auth=\\(fifo\\|[0-9]\\)' flags | tr 0-9 N"), "auth=fifo\nauth=N\n");
}

#[test]
fn runs_at_once_and_kills_at_random_lose_nothing() {
    let (scene, mut random) = (chain(), fastrand::Rng::with_seed(10));
    scene.shell("sed -i \"1i tree = 'tree'\\nrepository = true\" site.toml; $HOIST build --to rpm,module & $HOIST build --to rpm,module; wait $!");
    for round in 0..8 {
        link(
            &scene,
            "a",
            &[],
            "",
            &format!("mkdir -p %{{buildroot}}/usr/share/a; echo {round} >%{{buildroot}}/usr/share/a/round"),
        );
        let mut run = scene
            .command(crate::support::HOIST, &["build", "-q", "--to", "rpm,module"])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(random.u64(20..700)));
        scene.run("bash", &["-c", &format!("kill -9 $(cat /proc/{0}/task/*/children) {0}", run.id())]);
        run.wait().unwrap();
        scene.shell("rpm -K --quiet dist/*.rpm; cat tree/software/x86_64/c/1/share/c/file");
    }
    scene.line("build --to rpm,module").ok();
    assert_eq!(
        scene.shell("cat tree/software/x86_64/a/1/share/a/round; grep -c '\"primary\"' dist/repodata/repomd.xml"),
        "7\n1\n"
    );
    builds(&scene, "--to rpm,module", "", &[]);
}
