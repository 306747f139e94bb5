//! Debs from specs and RPMs, and RPMs from debs.

use crate::support::{Rpm, Scene, project};

const CONFIGURED: &str = "%install\nmkdir %{buildroot}/etc; echo %{release} >%{buildroot}/etc/demo.conf\n%files\n%config(noreplace) /etc/demo.conf\n";

#[test]
fn a_compiled_spec_gives_a_deb_that_lintian_accepts() {
    let scene = Scene::new();
    scene.hoist(&["build", &project("examples/hello/hello.spec"), "--to", "deb", "--for", "debian12"]).ok();
    assert_eq!(scene.shell("dpkg -f dist/hello_*.deb Depends"), "libc6 (>= 2.34)\n");
    assert_eq!(scene.lint_errors("dist"), [""; 0]);
    scene.shell(
        "dpkg -x dist/hello_*.deb x; x/usr/bin/hello; dpkg -e dist/hello_*.deb; cd x; md5sum -c ../DEBIAN/md5sums",
    );
}

#[test]
fn scripts_get_rpms_arguments_and_an_edited_conffile_stays() {
    let scene = Scene::new();
    let log = scene.at("log");
    let scripts = ["pre", "post", "preun", "postun"]
        .map(|hook| format!("%{hook}\necho \"{hook} '%{{release}}' $1\" >>{log}\n"))
        .concat();
    scene.spec(
        "",
        &format!("{CONFIGURED}{scripts}%posttrans -p /usr/bin/python3\nopen('{log}', 'a').write('python\\n')"),
    );
    let dpkg = "PATH=$PATH:/sbin unshare -r dpkg --root $PWD/root --force-script-chrootless --force-depends --force-confold --log /dev/null";
    scene.shell(&format!(
        "for dist in a b; do $HOIST build demo.spec --to deb -D \"dist .$dist\"; done; mkdir -p root/var/lib/dpkg
         {dpkg} -i dist/*.a_*; echo mine >root/etc/demo.conf; {dpkg} -i dist/*.b_*; {dpkg} -r demo"
    ));
    let expected = "pre '1.a' 1\npost '1.a' 1\npython\npreun '1.a' 1\npre '1.b' 2\npostun '1.a' 1\npost '1.b' 2\npython\npreun '1.b' 0\npostun '1.b' 0\n";
    assert_eq!((scene.shell("cat log"), scene.shell("cat root/etc/demo.conf")), (expected.into(), "mine\n".into()));
}

#[test]
fn dependencies_are_translated_or_named_as_lost() {
    let scene = Scene::new();
    let tags = "Epoch: 2\nRequires: glibc >= 2.17, Foo_Bar-devel%{?_isa} = 3, pkgconfig(x), libodd.so.7()(64bit), (a or b >= 2)\nObsoletes: old < 2";
    scene.spec(
        tags,
        "%package devel\nSummary: s\nRequires: demo%{?_isa} = 2:1-1\n%description devel\nd\n%files\n%files devel",
    );
    scene.build(&["--to", "deb"]).ends(0, &["loses `requires libodd.so.7()(64bit)`, `requires pkgconfig(x)`"]);
    let fields = "Version: 2:1-1\nDepends: a | b (>= 2), foo-bar-dev (<< 3+~), foo-bar-dev (>= 3), libc6 (>= 2.17)\nConflicts: old (<< 2)\nReplaces: old (<< 2)\n";
    assert_eq!(scene.shell("dpkg -f dist/demo_1-1_amd64.deb Version Depends Conflicts Replaces"), fields);
    assert_eq!(scene.shell("dpkg -f dist/demo-dev_1-1_amd64.deb Depends"), "demo (= 2:1-1)\n");
    scene.shell("dpkg --compare-versions 3-9 lt 3+~; dpkg --compare-versions 3.0.1 gt 3+~");
    scene.write("site.toml", "[debian-names]\n'libodd.so.7' = 'libodd7'\n");
    assert!(
        scene.shell("$HOIST build demo.spec --to deb; dpkg -f dist/demo_1-1_amd64.deb Depends").contains("libodd7")
    );

    scene.spec("", "%post -p <lua>\nprint(1)\n%files");
    scene.build(&["--to", "deb", "-o", "none"]).ends(2, &["%post of demo", "Lua"]);
    assert!(scene.files("none").is_empty());
}

#[test]
fn long_names_links_and_large_files_survive_each_codec() {
    let (scene, long) = (Scene::new(), "long".repeat(40));
    scene.spec("", &format!(
        "%install\ncd %{{buildroot}}; mkdir -p opt/{long}; cd opt; seq 5000000 >{long}/{long}; ln {long}/{long} hard; ln -s {long}/{long} soft\n\
         %files\n%attr(2750, daemon, adm) /opt/*"
    ));
    for codec in ["zstd", "gzip:1", "xz:0", "none"] {
        scene.shell(&format!(
            "rm -rf dist x; $HOIST build demo.spec --to deb --compress {codec}; dpkg -x dist/*.deb x; seq 5000000 | cmp - x/opt/soft; [[ x/opt/hard -ef x/opt/soft ]]
             dpkg -c dist/*.deb | grep -c 'rwxr-s--- daemon/adm' | grep 3"
        ));
    }
}

#[test]
fn a_deb_becomes_an_rpm_and_stays_itself_as_a_deb() {
    let scene = Scene::new();
    scene.library("d/usr/lib/libdemo.so.1", "", "-lm");
    scene.write("d/DEBIAN/control", "Package: libdemo1\nVersion: 1:2.0-3\nArchitecture: amd64\nMaintainer: m\nDepends: a | b\nBreaks: c\nDescription: s\n d\n");
    scene.write("d/DEBIAN/postinst", "#!/bin/sh\necho \"got $1\"\n");
    scene.shell("dpkg-deb -b --root-owner-group d a.deb");
    scene.line("build a.deb").ends(2, &["--license"]);
    scene.line("build a.deb --license MIT --to rpm,deb").ends(0, &["as an RPM, libdemo1 loses `requires (a or b)`"]);
    assert!(
        scene.query("libdemo1", "--requires").contains("libm.so.6()(64bit)")
            && !scene.query("libdemo1", "-l").contains("/usr\n")
    );
    assert_eq!(
        scene.shell("sh -c \"$(rpm -qp --qf '%{POSTIN}' dist/libdemo1-2.0-3.x86_64.rpm)\" post 1"),
        "got configure\n"
    );
    scene.install(Rpm::New, "root", "dist/*.rpm");
    assert_eq!(scene.shell("dpkg -f dist/*.deb | grep -v Installed-Size"), scene.shell("dpkg -f a.deb"));
}
