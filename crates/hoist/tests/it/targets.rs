//! Distributions and CPUs.

use crate::support::{Rpm, Scene};

#[test]
fn several_targets_are_built_in_one_run() {
    let scene = Scene::new();
    let sections = "%package doc\nSummary: s\nBuildArch: noarch\n%description doc\nd\n%{?ldconfig_scriptlets}\n%install\nmkdir -p %{buildroot}%{_libdir}\n%files\n%{_libdir}\n%files doc";
    scene.spec("", sections);
    scene.build(&["--for", "el9,sles15", "--arch", "x86_64,aarch64"]).ok();
    let names = [
        "demo-1-1.el9.aarch64",
        "demo-1-1.el9.x86_64",
        "demo-1-1.sles15.aarch64",
        "demo-1-1.sles15.x86_64",
        "demo-doc-1-1.el9.noarch",
        "demo-doc-1-1.sles15.noarch",
    ];
    assert_eq!(scene.files("dist"), names.map(|name| format!("dist/{name}.rpm")));
    assert_eq!(scene.shell("rpm -qp --qf '%{POSTINPROG} ' dist/*x86_64.rpm"), "(none) /sbin/ldconfig ");
    scene.build(&["--for", "ubuntu24.04", "-o", "ubuntu"]).ok();
    assert_eq!(scene.shell("rpm -qpl ubuntu/*x86_64.rpm"), "/usr/lib/x86_64-linux-gnu\n");
    // Without a dist tag, their names would clash.
    scene.shell("sed -i 's/%{?dist}//' demo.spec; $HOIST build demo.spec --for el8,el10 -o apart; test -s apart/el8/*4.rpm -a -s apart/el10/*4.rpm");
}

#[test]
fn every_distributions_macros_load_cleanly() {
    let scene = Scene::new();
    let scripts = "%post\n%systemd_post a.service\n%preun\n%systemd_preun a.service\n%postun\n%systemd_postun_with_restart a.service";
    scene.spec(
        "%{?systemd_requires}",
        &format!("{scripts}\n%install\nmkdir -p %{{buildroot}}{{%{{_unitdir}},%{{python3_sitelib}}}}\n%files\n/usr"),
    );
    let built =
        scene.build(&["-q", "--for", "el8,el9,el10,fedora,sles15,mageia,debian12,ubuntu22.04,ubuntu24.04"]).ok();
    assert_eq!((built.stdout.lines().count(), built.stderr.as_str()), (9, ""));
    scene.write("bin/systemctl", "#!/bin/sh\necho \"$*\" >>calls\n");
    scene.shell("for call in POSTIN:1 POSTIN:2 PREUN:1 POSTUN:1 PREUN:0; do PATH=bin:$PATH sh -c \"$(rpm -qp --qf %{${call%:*}} dist/*el9*)\" sh ${call#*:}; done");
    assert_eq!(
        scene.shell("cat calls"),
        "--no-reload preset a.service\ndaemon-reload\ntry-restart a.service\n--no-reload disable a.service\nstop a.service\n"
    );
}

#[test]
fn a_binary_for_a_newer_glibc_or_another_cpu_is_refused() {
    let scene = Scene::new();
    scene
        .spec("", "%install\necho 'int main(void) { return 0; }' | cc -xc - -o %{buildroot}/program\n%files\n/program");
    scene.build(&["--for", "el8"]).ends(1, &["/program needs glibc 2.34, but el8 has 2.28", "--root"]);
    scene.build(&["--arch", "ppc64le"]).ends(1, &["labelled ppc64le", "--allow-foreign-binaries"]);
    assert!(scene.files("dist").is_empty());
    scene.build(&["--for", "el9"]).ok();
    scene.build(&["--arch", "ppc64le", "--allow-foreign-binaries"]).ok();
    scene.shell("sed -i '1i BuildArch: noarch' demo.spec");
    scene.build(&[]).ends(1, &["labelled noarch"]);
}

#[test]
fn a_site_can_define_a_distribution() {
    let scene = Scene::new();
    scene.write("site.toml", "[distributions.old]\ncompress = \"gzip:6\"\nmacro-sets = [\"distribution\"]\nmacros = \"%dist .old\\n%site_root /sw\"\n");
    scene.spec("", "%install\nmkdir %{buildroot}%{site_root}\n%files\n%{site_root}");
    scene.build(&[]).ends(2, &["--for old"]);
    scene.build(&["--for", "old"]).ok();
    assert_eq!(scene.query("demo", "--qf=%{RELEASE} %{PAYLOADCOMPRESSOR} %{FILENAMES}"), "1.old gzip /sw");
}

#[test]
fn build_requires_are_checked_against_a_database_or_else_listed() {
    let scene = Scene::new();
    scene.spec("Provides: cc = 12", "%install\ntouch %{buildroot}/tool\n%files\n/tool");
    scene.build(&[]).ok();
    scene.install(Rpm::Old, "root", "dist/*");
    let database = format!("_dbpath {}", scene.at("root/db"));
    scene.spec("BuildRequires: cc >= 11, /tool, (icc or demo)", "%files");
    scene.build(&["-D", "_dbpath /none"]).ends(0, &["no rpm database", "cc >= 11"]);
    assert!(!scene.build(&["-D", &database]).ok().stderr.contains("no rpm database"));
    scene.spec("BuildRequires: cc > 12, demo\nBuildConflicts: /tool", "%files");
    scene.build(&["-D", &database]).ends(1, &["cc > 12 is needed by demo-1-1", "/tool conflicts"]);
    scene.build(&["-D", &database, "--nodeps"]).ok();

    scene.spec("", "%generate_buildrequires\necho 'nvcc >= 13'; echo cc\n%files");
    scene.build(&["-D", &database]).ends(1, &["nvcc >= 13 is needed"]);
    scene.hoist(&["rpmbuild", "-br", "-D", &database, "demo.spec"]).ends(11, &["nvcc >= 13 is needed"]);
    assert!(scene.shell("rpm -qp --requires home/rpmbuild/SRPMS/demo-1-1.buildreqs.nosrc.rpm").contains("nvcc >= 13"));
}
