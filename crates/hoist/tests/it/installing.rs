//! hoist's own packages.

use crate::support::{Scene, project};

#[test]
fn hoist_packages_itself_and_works_from_its_deb() {
    let scene = Scene::new();
    scene.shell(&format!(
        "strip -o hoist $HOIST; HOIST=$PWD/hoist {} -q; rm hoist; cp -r {} .; $HOIST repo dist --apt >site.sources",
        project("packaging/build"),
        project("examples/hello")
    ));
    scene.apt_install("root", "site.sources", "hoist").ok();
    let lists = scene.shell("rpm -qlp dist/*.rpm; tar -tf dist/*.tar.gz");
    for path in
        ["usr/share/man/man1/hoist-build.1", "usr/share/zsh/site-functions/_hoist", "usr/libexec/hoist/modbuild"]
    {
        assert_eq!(lists.matches(path).count(), 2, "{lists}");
    }
    let script = "root/usr/bin/hoist build -q hello/hello.spec -o out | head -n 1; root/usr/libexec/hoist/rpmspec -q --qf '%{name}\\n' hello/hello.spec
        source root/usr/share/bash-completion/completions/hoist; set +eu; COMP_WORDS=(hoist build --sl) COMP_CWORD=2; _hoist hoist --sl build; echo $COMPREPLY";
    assert_eq!(scene.shell(script), "out/hello-1.0-1.x86_64.rpm\nhello\n--slurm\n");
}
