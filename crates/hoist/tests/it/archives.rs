//! `%setup` and `%patch`.

use crate::support::{Rpm, Scene};

const COPY_ALL: &str = "%install\ncp -a . %{buildroot}/opt\n%files\n/opt";

fn make_tree(scene: &Scene) {
    scene.shell(&format!(
        "mkdir -p demo-1/{{empty,deep/{long}}}; cd demo-1; seq 200000 >big; echo x >'sp ace é'; echo y >deep/{long}/{long}
         printf '#!/bin/sh\\n' >run; chmod 755 run; ln -s big link; ln big twin; : >nothing",
        long = "n".repeat(120)
    ));
}

#[test]
fn each_kind_of_archive_unpacks_to_the_same_tree() {
    let scene = Scene::new();
    make_tree(&scene);
    let xz = Rpm::New.tool("xz");
    scene.spec("Source: archive", &format!("%prep\n%setup -q\n{COPY_ALL}"));
    for maker in [
        "tar -c demo-1".to_owned(),
        "tar -c --format=pax ./demo-1 | gzip".into(),
        "bsdtar -czf - demo-1".into(),
        "tar -c demo-1 | split -b 300K --filter bzip2".into(),
        "tar -c demo-1 | bzip2 -1".into(),
        "tar -c demo-1 | pzstd -q -c".into(),
        "tar -c demo-1 | xz -T1".into(),
        "tar -c demo-1 | xz --format=lzma".into(),
        format!("tar -c demo-1 | {xz} -T2 --block-size=100KiB"),
        "tar -c demo-1 | split -b 300K --filter 'xz; head -c 8 /dev/zero'".into(),
        "zip -qry out.zip demo-1; cat out.zip".into(),
    ] {
        scene.shell(&format!("rm -rf root; ( {maker} ) >archive"));
        scene.build(&["-j", "2"]).ok();
        scene.install(Rpm::Old, "root", "dist/*");
        scene.shell("diff -r --no-dereference demo-1 root/opt && test -x root/opt/run && test ! -x root/opt/big");
    }
}

#[test]
fn a_cut_or_damaged_archive_is_refused_at_its_line() {
    let scene = Scene::new();
    make_tree(&scene);
    scene.spec("Source: archive", &format!("%prep\n%setup -q\n{COPY_ALL}"));
    for maker in [
        "tar -c",
        "tar -cz",
        "tar -cj",
        "tar -cJ",
        "tar -I 'xz -T2 --block-size=100KiB' -c",
        "tar --zstd -c",
        "zip -qr -",
    ] {
        scene.shell(&format!("{maker} demo-1 >whole"));
        let whole = scene.read("whole");
        let mut changed = whole.clone();
        changed[whole.len() / 2] ^= 0x55;
        // A plain tar has no checksum of its contents.
        let damaged = [&whole[..whole.len() / 2], &whole[..whole.len() - 3], &changed];
        for bytes in &damaged[..if maker == "tar -c" { 1 } else { 3 }] {
            scene.write("archive", bytes);
            scene.build(&[]).ends(2, &["cannot unpack", "demo.spec:6"]);
            assert!(scene.files("dist").is_empty() && scene.files("cache").is_empty(), "{maker}");
        }
    }
}

#[test]
fn no_member_lands_outside_its_directory() {
    let scene = Scene::new();
    scene.write("outside/kept", "kept");
    let outside = scene.at("outside");
    let archive = |members: &[(tar::EntryType, &str, &str)]| {
        let mut builder = tar::Builder::new(Vec::new());
        for &(kind, name, target) in members {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_mode(0o755);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, std::io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    };
    use tar::EntryType::{Link, Regular, Symlink};
    scene.spec("Source: a.tar\nSource: b.tar", "%prep\n%setup -c -a 1\n%files");
    scene.write("b.tar", archive(&[(Regular, "out/kept", "")]));
    for members in [
        &[(Regular, "../../../../../../../../outside/kept", "")][..],
        &[(Symlink, "out", &outside), (Regular, "out/kept", "")],
        &[(Symlink, "a", "."), (Symlink, "a/b", ".."), (Regular, "b/kept", "")],
        &[(Link, "out", &format!("{outside}/kept")), (Regular, "out", "")],
    ] {
        scene.write("a.tar", archive(members));
        scene.build(&["--no-sandbox"]).ends(2, &["the archive's member"]);
    }
    // Nor does a second archive follow the first one's symlink.
    scene.write("a.tar", archive(&[(Symlink, "out", &outside), (Regular, &format!("{outside}/new"), "")]));
    scene.build(&["--no-sandbox"]).ok();
    assert_eq!(scene.files("outside"), ["outside/kept"]);
    assert_eq!(scene.read("outside/kept"), b"kept");
}

#[test]
fn setup_and_patch_options_give_rpmbuilds_tree() {
    let scene = Scene::new();
    scene.shell(
        "mkdir -p demo-1 extra; printf 'a\\nb\\n' >demo-1/text; echo e >extra/file; tar -czf main.tgz demo-1; tar -czf extra.tgz extra
         printf -- '--- a/text\\n+++ b/text\\n@@ -1,2 +1,2 @@\\n-a\\n+A\\n b\\n' >first.patch
         printf -- '--- a/text\\n+++ b/text\\n@@ -1,2 +1,2 @@\\n A\\n-b\\n+B\\n' | gzip >second.patch.gz",
    );
    let sources = format!("_sourcedir {}", scene.at(""));
    for (rpm, prep) in [
        (Rpm::New, "%setup -q -a 1"),
        (Rpm::New, "%setup -q -b 1 -n extra"),
        (Rpm::New, "%setup -c -a1"),
        (Rpm::New, "%setup -q\n%setup -T -D -a 1"),
        (Rpm::New, "%setup -C -n renamed"),
        (Rpm::New, "%setup\n%patch 0 -p1 -b .old\n%patch -P 7 -p1"),
        (Rpm::New, "%autosetup -p1"),
        (Rpm::New, "%autosetup -N\n%autopatch -p1 -M 3"),
        (Rpm::New, "%autosetup -S git -p1\ngit log --oneline | wc -l >commits; rm -rf .git"),
        (Rpm::New, "%autosetup -S gendiff -p1"),
        (Rpm::Old, "%setup\n%patch -p1\n#%patch -P 7 -p1\n#%patch7 -p1"),
        (Rpm::Old, "%setup\n%patch0 -p1\n%{?name:%patch7 -p1}"),
    ] {
        scene.spec(
            "Source: main.tgz\nSource: extra.tgz\nPatch: first.patch\nPatch7: second.patch.gz",
            &format!("%prep\n{prep}\n{COPY_ALL}"),
        );
        scene.build(&[]).ok();
        scene.rpm_tool(rpm, "rpmbuild", false, "top", &["-bb", "--nodebuginfo", "-D", &sources, "demo.spec"]).ok();
        let list = |package: &str| {
            scene.shell(&format!("rpm -qp --qf '[%{{FILENAMES}} %{{FILEMODES}} %{{FILEDIGESTS}}\\n]' {package}"))
        };
        assert_eq!(list("dist/*"), list("top/RPMS/*/*"), "{prep}");
    }
}

#[test]
fn only_the_sources_that_a_target_uses_are_needed() {
    let scene = Scene::new();
    scene.shell("echo x86 >x86.run; echo loose >undeclared.conf; echo 'Requires: included' >part.inc; echo 7 >VERSION");
    let tags = "Source: x86.run\nSource: arm.run\nSource: part.inc\n%include %{SOURCE2}\nProvides: v = %(cat %{_sourcedir}/VERSION)";
    let install = "%install\n# not %{SOURCE1}\n%ifarch aarch64\ncp %{SOURCE1} %{buildroot}\n%else\nchmod +x %{SOURCE0}; echo edited >>%{SOURCE0}; cp %{SOURCE0} %{buildroot}\n%endif\n\
        cp $RPM_SOURCE_DIR/*.conf %{buildroot}\n%files\n/*";
    scene.spec(tags, install);
    scene.build(&["--arch", "x86_64"]).ok();
    assert_eq!(scene.query("demo", "-l"), "/undeclared.conf\n/x86.run\n");
    assert!(
        scene.query("demo", "--requires").contains("included") && scene.query("demo", "--provides").contains("v = 7")
    );
    assert_eq!(scene.read("x86.run"), b"x86\n");
    scene.build(&["--arch", "aarch64"]).ends(2, &["Source1 is missing: arm.run", "demo.spec:7", "--sources"]);
}
