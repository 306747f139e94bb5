//! `hoist bump` on each kind of recipe.

use crate::support::Scene;

/// A checksum that shows what it is of.
pub fn sum(digit: char) -> String {
    digit.to_string().repeat(64)
}

/// In recipes and listings, `<a>` stands for the checksum of that digit.
pub fn filled(text: &str) -> String {
    "0123456789abcdef".chars().fold(text.to_owned(), |text, digit| text.replace(&format!("<{digit}>"), &sum(digit)))
}

/// Lines that start with `+` or `-` are those of the result or of the original alone. `=` marks one of both.
fn sides(diff: &str) -> [String; 2] {
    ['+', '-'].map(|other| {
        let lines = diff.split_inclusive('\n').filter(|line| !line.starts_with(other));
        filled(&String::from_iter(lines.map(|line| line.strip_prefix(['+', '-', '=']).unwrap_or(line))))
    })
}

/// Bumps the file as it is and as Windows saves it, first as a dry run and last a second time.
#[track_caller]
fn assert_bumps(file: &str, diff: &str, listing: &str, options: &str) -> String {
    let (scene, mut messages) = (Scene::new(), String::new());
    for is_windows in [false, true] {
        let saved =
            |text: String| if is_windows { format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")) } else { text };
        let [old, new] = sides(diff).map(saved);
        scene.write(file, &old);
        scene.write("listing", saved(filled(listing)));
        let bump = |more: &str| scene.line(&format!("bump {file} {options} --from listing --offline {more}")).ok();
        let now = || String::from_utf8(scene.read(file)).unwrap();
        let planned = bump("--dry-run").stdout;
        assert_eq!(now(), old);
        let done = bump("");
        assert_eq!(now(), new, "\n{}", done.stdout);
        assert_eq!((done.stdout, bump("").stdout, now()), (planned, String::new(), new));
        messages = done.stderr;
    }
    messages
}

const BRANCHES: &str = r#"import platform
from spack import *
import llnl.util.tty as tty

class PyFast(PythonPackage, CudaPackage):
    if platform.machine() == "x86_64":
+        version(
+            "2.0-cuda130",
+            sha256="<d>",
+            url="https://h/fast_cu13-2.0-93-py3-none-manylinux_2_28_x86_64.whl",
+        )
+        version(
+            "2.0-cuda120",
+            sha256="<a>",
+            url="https://h/fast_cu12-2.0-91-py3-none-manylinux_2_28_x86_64.whl",
+        )
+        version("2.0-cuda110", "<b>", url="https://h/fast_cu11-2.0-92-py3-none-manylinux_2_28_x86_64.whl")
        version(
            "1.0-cuda120",
            sha256="<1>",
-            preferred=True,
            url="https://h/fast_cu12-1.0-71-py3-none-manylinux2014_x86_64.whl",
        )
        version("1.0-cuda110", "<2>", url="https://h/fast_cu11-1.0-72-py3-none-manylinux2014_x86_64.whl")
    elif platform.machine() == "aarch64":
+        version("2.0-cuda120", sha256="<c>", url="https://h/fast_cu12-2.0-91-py3-none-manylinux_2_28_aarch64.whl")
-        version("1.0-cuda120", preferred=True, sha256="<3>", url="https://h/fast_cu12-1.0-71-py3-none-manylinux2014_aarch64.whl")
+        version("1.0-cuda120", sha256="<3>", url="https://h/fast_cu12-1.0-71-py3-none-manylinux2014_aarch64.whl")

-    for one in ("@1.0-cuda120",):
+    for one in ("@2.0-cuda120", "@1.0-cuda120",):
        depends_on("cuda@12", when=one)
    depends_on("cuda@11", when="@1.0-cuda110")
+    depends_on("cuda@13", when="@2.0-cuda130")
+    depends_on("cuda@11", when="@2.0-cuda110")
    patch("old.patch", when="@1.0-cuda110")
"#;

const WHEELS: &str = r#"<html><A HREF="https://h/fast_cu12-2.0-91-py3-none-manylinux_2_28_x86_64.whl#sha256=<a>" data-requires-python="&gt;=3.10">x</A>
<a href="https://h/fast_cu11-2.0-92-py3-none-manylinux_2_28_x86_64.whl#sha256=<b>">x</a>
<a href="https://h/fast_cu12-2.0-91-py3-none-manylinux_2_28_aarch64.whl#sha256=<c>">x</a>
<a href="https://h/fast_cu13-2.0-93-py3-none-manylinux_2_28_x86_64.whl#sha256=<d>">x</a>
<a href="https://h/fast_cu12-2.0-91-py3-none-win_amd64.whl#sha256=<d>">x</a>
<a href="https://h/fast_cu12-2.1rc1-95-py3-none-manylinux_2_28_x86_64.whl#sha256=<d>">x</a>
<a href="https://h/fast_cu12-2.2-96-py3-none-manylinux_2_28_x86_64.whl#sha256=<d>" data-yanked>x</a>
<a href="https://h/fast_cu12-1.0-71-py3-none-manylinux2014_x86_64.whl#sha256=<1>" data-requires-python="&gt;=3.8">x</a>
"#;

#[test]
fn branches_for_cpus_and_lists_of_flavours_get_the_release() {
    let messages = assert_bumps("package.py", BRANCHES, WHEELS, "");
    for advice in ["needs Python >=3.10, where 1.0-cuda120 needs >=3.8", "CUDA 13 is new", "for 1.0-cuda110 alone"] {
        assert!(messages.contains(advice), "{messages}");
    }
}

#[test]
fn a_table_gets_versions_flavours_and_cpus_from_a_manifest() {
    let recipe = r#"import platform
from spack_repo.builtin.build_systems.generic import Package
from spack.package import *
_versions = {
+    # net 2.1.0
+    "2.1.0.7-13": {
+        "Linux-x86_64": "<a>",
+    },
+    "2.1.0.7-12": {
+        "Linux-x86_64": "<b>",
+        "Linux-aarch64": "<c>",
+    },
    # net 2.0.0
    "2.0.0.5-12": {
        "Linux-x86_64": "<1>",
        "Linux-ppc64le": "<2>",
+        "Linux-aarch64": "<d>",
    },
    "1.0.0.1-12": {"Linux-x86_64": "<3>", "Linux-aarch64": "<4>"},
}
class Net(Package):
    for name, sums in _versions.items():
        own = sums.get(f"{platform.system()}-{platform.machine()}")
        if own:
            version(name, sha256=own)
            depends_on(f"cuda@{name.split('-')[1]}", when=f"@{name}")
    def url_for_version(self, version):
        cpu = platform.machine().replace("aarch64", "sbsa")
        return f"https://h/redist/net/linux-{cpu}/net-linux-{cpu}-{version[:4]}_cuda{version[4:]}-archive.tar.xz"
"#;
    let file = |cpu, version, cuda, digit| {
        format!(
            r#"{{"relative_path": "net/linux-{cpu}/net-linux-{cpu}-{version}_cuda{cuda}-archive.tar.xz", "sha256": "<{digit}>"}}"#
        )
    };
    let files = [
        file("x86_64", "2.1.0.7", 13, 'a'),
        file("x86_64", "2.1.0.7", 12, 'b'),
        file("sbsa", "2.1.0.7", 12, 'c'),
        file("aarch64", "2.1.0.7", 12, 'e'),
        file("sbsa", "2.0.0.5", 12, 'd'),
    ];
    let messages = assert_bumps("package.py", recipe, &format!(r#"{{"net": {{"files": [{}]}}}}"#, files.join(",")), "");
    assert!(messages.contains("2.1.0.7 is not listed for ppc64le"), "{messages}");
}

#[test]
fn plain_versions_keep_their_order_and_their_series() {
    let recipe = r#"from spack.package import *
class Plain(AutotoolsPackage):
    url = "https://h/plain-1.0.tar.gz"
    version("main", branch="main")
    version("3.0", sha256="<3>")
-    version("2.0", md5="00000000000000000000000000000000", preferred=True)  # stable
+    version("2.1", sha256="<a>", url="https://h/it%27s/plain-2.1.tar.xz", preferred=True)
+    version("2.0", md5="00000000000000000000000000000000")  # stable
    version("2.0.5", sha256="<1>", deprecated=True)
"#;
    assert_bumps("package.py", recipe, "# ours\n<a>  https://h/it's/plain-2.1.tar.xz\n", "v2.1");
    let tagged = r#"from spack.package import *
class Tagged(Package):
    git = "https://h/tagged.git"
+    version("1.1", tag="v1.1", commit="bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb")
    version("1.0", tag="v1.0", commit="aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa")
"#;
    let tag = |name| format!(r#"{{"name": "{name}", "commit": {{"sha": "{}"}}}}"#, &sum('b')[..40]);
    assert_bumps("package.py", tagged, &format!("[{}, {}]", tag("v1.1"), tag("docs-7.0")), "");
}

fn package(body: &str) -> String {
    format!("from spack.package import *\nclass A(Package):\n{body}\n")
}

#[test]
fn a_release_is_found_however_the_recipe_makes_its_address() {
    let versions = "+    version('2.0', sha256='<a>')\n    version('1.0', sha256='<1>')";
    for (address, listed) in [
        ("gnu_mirror_path = 'a/a-1.0.tar.gz'", "https://h/gnu/a/a-2.0.tar.gz"),
        ("cran = 'a'", "https://h/contrib/a_2.0.tar.gz"),
        ("url = 'https://h/get?version=1.0'", "https://h/get?version=1.5 <b>\nhttps://h/get?version=2.0"),
        ("pass", "https://h/a-2.0.tar.gz"),
        (
            "def url_for_version(self, version):
        return f'https://h/a-{version}' + ('-old.zip' if self.spec.satisfies('@:1') else '.tgz')",
            "https://h/a-2.0.tgz <a>\nhttps://h/a-2.0-docs.tgz <b>\n#",
        ),
    ] {
        assert_bumps("package.py", &package(&format!("    {address}\n{versions}")), &format!("{listed} <a>"), "2.0");
    }
    let renamed = "    url = 'https://h/a_src_1.0-6.txz'
+    version('2.0', sha256='<a>', url='https://h/a_src_all-2.0.tar.gz')\n    version('1.0-6', sha256='<1>')";
    assert_bumps("package.py", &package(renamed), "https://h/a_src_all-2.0.tar.gz <a>", "2.0");
    let entry = |name: &str, digit| format!("    version('{name}', '<{digit}>', url='https://h/{name}.tgz')\n");
    let marked =
        format!("+{}+\n{}\n{}\n{}", entry("v0.9", 'a'), entry("v0.8", '3'), entry("v0.7", '2'), entry("v0.6", '1'));
    for version in ["", "0.9", "v0.9"] {
        assert_bumps("package.py", &package(&marked), "https://h/v0.9.tgz <a>", version);
    }
}

#[test]
fn platforms_may_share_a_branch_or_nest_in_a_table() {
    let listing = "https://h/a-2.0-linux-x86_64.tgz <a>\nhttps://h/a-2.0-linux-aarch64.tgz <b>";
    let start = "    import platform\n    cpu = platform.machine()
    def url_for_version(self, version): return f'https://h/a-{version}-linux-{self.cpu}.tgz'";
    let branches = "    if cpu == 'aarch64':\n+        version('2.0', sha256='<b>')\n        version('1.0', sha256='<2>')
    else:\n        cpu = 'x86_64'\n+        version('2.0', sha256='<a>')\n        version('1.0', sha256='<1>')
    version('1.0-rocm', sha256='<3>', url='https://h/a-1.0-rocm.tgz')\n    for unset in Other.names: pass\n    del unset";
    assert_bumps("package.py", &package(&format!("{start}\n{branches}")), listing, "");
    let table = "    for name, sums in {\n+        '2.0': {'linux': {'x86_64': '<a>', 'aarch64': '<b>'}},
        '1.0': {'windows': {'x86_64': '<4>'}, 'linux': {'x86': '<3>', 'x86_64': '<1>', 'aarch64': '<2>', 'arm': '<5>'}},
    }.items():\n        if cpu in sums['linux']: version(name, sha256=sums['linux'][cpu])";
    let messages = assert_bumps("package.py", &package(&format!("{start}\n{table}")), listing, "");
    assert!(messages.contains("2.0 has no file for windows, as 1.0 has"), "{messages}");
}

#[test]
fn a_versions_resources_come_with_it() {
    let listing = "https://h/a/v2.0.tgz <a>\nhttps://h/data/data-2.0.tgz <b>";
    for body in [
        "+    version('2.0', sha256='<a>')\n    version('1.0', sha256='<1>')
+    resource(when='@2.0 +data', url='https://h/data/data-2.0.tgz', sha256='<b>')
    resource(when='@1.0 +data', url='https://h/data/data-1.0.tgz', sha256='<2>')",
        "    for name, own, data in [\n+        ('2.0', '<a>', '<b>'),\n        ('1.0', '<1>', '<2>'),\n    ]:
        version(name, sha256=own)
        resource(when=f'@{name}', url=f'https://h/data/data-{name}.tgz', sha256=data)",
    ] {
        let messages =
            assert_bumps("package.py", &package(&format!("    url = 'https://h/a/v1.0.tgz'\n{body}")), listing, "");
        assert!(!messages.contains("look at"), "{messages}");
    }
    // The listed v2.0.tgz is another repository's.
    for (file, advice) in [("v1.0.tgz", "is for 1.0 alone"), ("more-1.0.tgz", "more-2.0.tgz must be added by hand")] {
        let body = format!(
            "    url = 'https://h/a/v1.0.tgz'\n+    version('2.0', sha256='<a>')\n    version('1.0', sha256='<1>')
    resource(when='@1.0', url='https://h/data/{file}', sha256='<2>')"
        );
        let messages = assert_bumps("package.py", &package(&body), listing, "");
        assert!(messages.contains(advice), "{messages}");
    }
}

#[test]
fn a_block_clones_the_nearest_live_entry() {
    let config = r#"format: 1
demo:
  defaults:
    urls:
      - url: https://h/v${V}/$P-${V}.tar.gz
  shasums:
    demo-3.0.tar.gz: <3>
+    demo-2.5.tar.gz: <a>
    demo-1.0.tar.gz: <1>
  versions:
    '3.0':
+    '2.5':
+      # why
+      variants:
+        - systems: [one]
+          suffix: -x
    # gone
    2.1:
      config: {relstage: removed}
    2.0:
      config: {relstage: wrong}
    '1.0;0.9':
      # why
      variants:
        - systems: [one]
          suffix: -x
        - systems: [two]
          relstage: deprecated
"#;
    let listing = "https://h/v2.5/demo-2.5.tar.gz#sha256=<a>\n";
    assert_bumps("demo/files/config.yaml", config, listing, "2.5");
    let scene = Scene::new();
    scene.write("demo/files/config.yaml", &sides(config)[0]);
    scene.write("listing", filled(listing));
    scene.line("bump demo 2.5 --from listing --like 2.1").ends(2, &["config.yaml:12", "is removed"]);
    scene.line("bump demo 2.5 --from listing --like 3.0").ok().prints(&["+    '2.5':\n     # gone"]);
}

#[test]
fn a_block_clones_the_sources_that_it_names_by_anchor() {
    let config = "format: 1\nkit:\n  defaults:\n    urls:
+      - &kit-2_1-arm\n+        url: https://h/kit_2.1_610_sbsa.run\n+        name: kit_2.1_arm.run
+      - &x86-2_1\n+        url: https://h/kit_2.1_610.run
      - &kit-2_0-arm\n        url: https://h/kit_2.0_595_sbsa.run\n        name: kit_2.0_arm.run
      - &x86\n        url: https://h/kit_2.0_595.run
+  shasums:\n+    kit_2.1_610.run: <b>\n+    kit_2.1_arm.run: <a>\n  versions:
+    2.1:\n+      variants:\n+        - {target_cpus: [aarch64], urls: [*kit-2_1-arm]}\n+        - urls:\n+            - *x86-2_1
    2.0:\n      variants:\n        - {target_cpus: [aarch64], urls: [*kit-2_0-arm]}\n        - urls:\n            - *x86\n";
    assert_bumps(
        "kit/files/config.yaml",
        config,
        "https://h/kit_2.1_610_sbsa.run <a>\nhttps://h/kit_2.1_610.run <b>",
        "",
    );
    let scene = Scene::new();
    scene.write(
        "kit/files/config.yaml",
        "format: 1\nkit:\n  defaults:\n    urls: [url: https://h/kit-2.0.tgz]\n  versions:\n    2.0:\n",
    );
    scene.line("bump kit 2.1 --offline").ends(2, &["2.1 would still use kit-2.0.tgz"]);
    scene.line("bump kit 2.0-1 --offline").ok();
}

#[test]
fn a_spec_follows_its_macros_its_changelog_and_its_sources_file() {
    let spec = "-%global major 1
-%global minor 9
-%define driver 550.54
-%global baserelease 4
+%global major 2
+%global minor 0.1
+%define driver 560.35
+%global baserelease 1
Name: demo
Epoch: 3
Version: %{major}.%minor
Release: %{baserelease}%{?dist}
Summary: s
License: MIT
Source0: https://h/demo-%{version}_%{driver}.tar.gz
%description
d
%prep
%setup -q -n demo
%files
%changelog
+* Mon Mar  4 2024 Site 100%% <site@example.org> 3:2.0.1-1
+- New upstream release 2.0.1.
+
* Fri Feb  2 2024 Packager <packager@example.org> 3:1.9-4
=- Rebuilt

* Thu Feb  1 2024 Packager <packager@example.org> 3:1.9-1
=- New upstream release 1.9.
";
    let (scene, [old, new]) = (Scene::new(), sides(spec));
    scene.write("demo.spec", old);
    scene.write("sources", format!("SHA512 (demo-1.9_550.54.tar.gz) = {0}{0}\n", sum('1')));
    scene.shell(
        "mkdir demo files; tar czf files/demo-2.0.1_560.35.tar.gz demo; touch files/demo-1.9.5_555.1.tar.gz
        SOURCE_DATE_EPOCH=1709550000 RPM_PACKAGER='Site 100% <site@example.org>' $HOIST bump demo.spec --from files",
    );
    assert_eq!(String::from_utf8(scene.read("demo.spec")).unwrap(), new);
    assert_eq!(scene.shell("cd files; sha512sum -c ../sources"), "demo-2.0.1_560.35.tar.gz: OK\n");
    scene.build(&["--offline"]).ok();
    assert!(
        scene.query("demo", "--changelog").starts_with("* Mon Mar 04 2024 Site 100% <site@example.org> 3:2.0.1-1\n")
    );
}

#[test]
fn a_spec_never_keeps_the_old_source_under_a_new_version() {
    let spec = |tags: &str| {
        format!(
            "{tags}\nName: a\n-Version: 1.5\n+Version: 1.6\nRelease: 1\nSummary: s\nLicense: MIT\n%description\nd\n"
        )
    };
    let scene = Scene::new();
    scene.shell("touch A1_6.tgz v1.6.tgz");
    for tags in [
        "-Source: https://h/A1_5.tgz\n+Source: https://h/A1_6.tgz",
        "-%global tag v1.5\n+%global tag v1.6\nSource: https://h/%tag.tgz",
    ] {
        let [old, new] = sides(&spec(tags));
        scene.write("a.spec", old);
        scene.line("bump a.spec 1.6 --offline").ok();
        assert_eq!(scene.read("a.spec"), new.as_bytes());
    }
    scene.write("a.spec", &sides(&spec("%global own 1.5beta\nSource: https://h/a-%own.tgz"))[0]);
    scene.line("bump a.spec 1.6 --offline").ends(2, &["would still use a-1.5beta.tgz", "a.spec:2"]);
}

#[test]
fn what_cannot_be_done_leaves_the_recipe_alone() {
    let (scene, recipe) = (Scene::new(), &sides(BRANCHES)[0]);
    let refuses = |recipe: &str, listing: &str, version: &str, words: &[&str]| {
        scene.write("package.py", filled(recipe));
        scene.write("listing", filled(listing));
        scene.line(&format!("bump package.py {version} --from listing")).ends(2, words);
        assert_eq!(scene.read("package.py"), filled(recipe).as_bytes());
    };
    let one_cpu = WHEELS.replace("28_aarch64", "28_s390x");
    refuses(recipe, &one_cpu, "2.0", &["no file of 2.0 for aarch64 and CUDA 12", "--arch", "package.py:15"]);
    scene.line("bump package.py 2.0 --from listing --arch x86_64").ok().prints(&[&sum('a')]);
    refuses(recipe, &WHEELS.replace("cu13-2.0", "cu12-2.0"), "", &["ambiguous", "2.0-91-py3", "2.0-93-py3"]);
    refuses(recipe, WHEELS, "2.2", &["yanked", "--yanked"]);
    refuses(recipe, WHEELS, "7.0", &["no release 7.0"]);
    refuses(recipe, "{\n\"files\": [", "", &["listing:2", "not valid JSON"]);
    for own in ["", ", url='https://h/latest.tgz'"] {
        let recipe = package(&format!("    version('1.0', sha256='<1>'{own})"));
        refuses(&recipe, "https://h/b-2.0.tgz <a>\nhttps://h/c-2.0.tgz <b>", "2.0", &["no address of its own"]);
    }
    let package = |body: &str| package(&format!("    url = 'https://h/a-1.0.tgz'\n{body}"));
    for other in ["b-2.0.tgz", "a-2.0-win64.zip", "a-3.0-src.tgz"] {
        refuses(&package("    version('1.0', '<1>')"), &format!("https://h/{other} <a>"), "2.0", &["named like a-1.0"]);
    }
    for body in [
        "    own = '<1>'\n    version('1.0', sha256=own)",
        "    for one in (0,):\n        version(f'1.{one}', sha256='<1>')",
    ] {
        refuses(&package(body), "https://h/a-2.0.tgz <a>", "", &["cannot edit", "by hand", "package.py:5"]);
    }
    let first_only = "    for name, own in list({'1.0': '<1>'}.items())[:1]:\n        version(name, sha256=own)";
    refuses(&package(first_only), "https://h/a-2.0.tgz <a>", "", &["after the edit, 1.0 does not appear"]);
    refuses(&package("    version("), "", "", &["package.py:4"]);
}
