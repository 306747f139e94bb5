//! Signatures and repositories.

use crate::support::{Rpm, Scene, project};

/// Holds a key, and stops gpg's agent when the test ends.
struct Signed(Scene);

impl Signed {
    /// Writes `secret.asc`, `public.asc` and, with the passphrase in it, `passphrase`.
    fn new(algorithm: &str) -> Self {
        let scene = Self(Scene::new());
        scene.0.write("passphrase", "open sesame\r\n");
        let gpg = "gpg -q --batch --pinentry-mode loopback --passphrase 'open sesame'";
        scene.0.shell(&format!(
            "mkdir -m 700 ~/.gnupg; echo s2k-count 65536 >~/.gnupg/gpg-agent.conf; {gpg} --quick-gen-key Site {algorithm} sign never 2>&1
             {gpg} --armor --export-secret-keys >secret.asc; gpg --armor --export >public.asc"
        ));
        scene.0.spec("", "%install\nmkdir %{buildroot}/opt; echo here >%{buildroot}/opt/file\n%files\n/opt/file");
        scene
    }
}

impl Drop for Signed {
    fn drop(&mut self) {
        self.0.run("gpgconf", &["--kill", "all"]);
    }
}

const WITH_FILE: &str = "--sign-key secret.asc --passphrase-file passphrase";

#[test]
fn rpm_accepts_each_way_of_signing() {
    for algorithm in ["rsa2048", "ed25519"] {
        let Signed(scene) = &Signed::new(algorithm);
        scene.shell(&format!(
            "$HOIST build demo.spec {WITH_FILE}; $HOIST build demo.spec -D 'dist .later'; $HOIST sign dist/*later* {WITH_FILE}
             HOIST_PASSPHRASE='open sesame' $HOIST repack dist/demo-1-1.x86_64.rpm --set Release=2 --gpg-key Site --verify public.asc"
        ));
        let rpm = format!("{} --dbpath {}", Rpm::Old.tool("rpm"), scene.at("keys"));
        assert_eq!(
            scene.shell(&format!("{rpm} --import public.asc; {rpm} -K dist/* | grep -c 'digests signatures OK'")),
            "3\n"
        );
        scene
            .hoist(&["repack", "dist/demo-1-2.x86_64.rpm", "--set", "Release=3"])
            .ends(0, &["signature", "was removed"]);
        scene
            .hoist(&["repack", "dist/demo-1-3.x86_64.rpm", "-o", "none", "--verify", "public.asc"])
            .ends(1, &["no signature"]);
    }
}

#[test]
fn a_wrong_key_or_passphrase_is_refused() {
    let (Signed(scene), Signed(other)) = &(Signed::new("ed25519"), Signed::new("ed25519"));
    scene.shell(&format!("$HOIST build demo.spec {WITH_FILE}"));
    let package = scene.package("demo");
    scene
        .hoist(&["repack", &package, "-o", "none", "--verify", &other.at("public.asc")])
        .ends(1, &["no good signature"]);
    scene.hoist(&["sign", &package, "--sign-key", "public.asc"]).ends(2, &["not an OpenPGP secret key"]);
    scene
        .hoist(&["sign", &package, "--sign-key", "secret.asc", "--passphrase-file", "demo.spec"])
        .ends(2, &["does not open"]);
    scene.hoist(&["sign", &package, "--gpg-key", "Nobody"]).ends(2, &["gpg cannot use"]);
    scene
        .run("setsid", &["-w", crate::support::HOIST, "sign", &package, "--sign-key", "secret.asc"])
        .ends(2, &["--passphrase-file"]);
}

#[test]
fn a_recipe_gets_neither_the_key_nor_its_passphrase() {
    let Signed(scene) = &Signed::new("ed25519");
    let here = scene.at("");
    scene.spec("", &format!("%install\n(env; cat %{{_sourcedir}}/{{pass,secret}}* {here}/{{pass,secret}}*) >%{{buildroot}}/seen || :\n%files\n/seen"));
    let seen = scene
        .shell(&format!("HOIST_PASSPHRASE=sesame $HOIST build -q demo.spec --bind . {WITH_FILE}; bsdtar -xOf dist/*"));
    assert!(
        seen.contains("RPM_ARCH")
            && !seen.contains("open sesame")
            && !seen.contains("=sesame")
            && !seen.contains("PRIVATE KEY"),
        "{seen}"
    );
    scene.spec("Source: secret.asc", "%files");
    scene
        .build(&["--to", "srpm", "--sign-key", "secret.asc", "--passphrase-file", "passphrase"])
        .ends(2, &["no recipe gets it"]);
}

#[test]
fn dnf_and_zypper_install_from_a_signed_repository_and_refuse_tampering() {
    let Signed(scene) = &Signed::new("rsa2048");
    let install = |round: &str| {
        let dnf = format!(
            "unshare -r dnf -y --installroot $PWD/dnf{round} --releasever 9 --setopt=reposdir=$PWD/repos install demo"
        );
        let zypper = format!(
            "mkdir -p zypper{round}/etc/zypp; cp -r repos zypper{round}/etc/zypp/repos.d
             unshare -r zypper -n --root $PWD/zypper{round} --gpg-auto-import-keys install demo"
        );
        [dnf, zypper].map(|script| scene.run("bash", &["-c", &script]))
    };
    let publish = format!("$HOIST repo dist {WITH_FILE} >repos/site.repo");
    scene.shell(&format!(
        "mkdir repos; $HOIST build demo.spec {WITH_FILE}; {publish}; grep -c 'gpgcheck=1' repos/* | grep 2"
    ));
    for ran in install("") {
        ran.ok();
    }
    assert_eq!(scene.shell("cat dnf/opt/file zypper/opt/file"), "here\nhere\n");

    // Someone changes a package and keeps its signature, and the metadata then vouches for the changed file.
    let (package, signed) = (scene.package("demo"), scene.read(scene.package("demo")));
    scene.shell(&format!("$HOIST repack {package} --set License=BSD -o changed"));
    let mut forged = scene.read("changed/demo-1-1.x86_64.rpm");
    let find = |bytes: &[u8], digest: &str| {
        bytes.windows(digest.len()).position(|window| window == digest.as_bytes()).unwrap()
    };
    let mut seals = signed[..4504].to_vec();
    for tag in ["SHA1HEADER", "SHA256HEADER"] {
        let [old, new] =
            ["dist", "changed"].map(|directory| scene.shell(&format!("rpm -qp --qf %{{{tag}}} {directory}/*.rpm")));
        seals[find(&signed, &old)..][..new.len()].copy_from_slice(new.as_bytes());
    }
    forged[..4504].copy_from_slice(&seals);
    scene.write(&package, forged);
    scene.hoist(&["repack", &package, "-o", "none", "--verify", "public.asc"]).ends(1, &["no good signature"]);
    scene.shell(&publish);
    assert!(install("2").iter().all(|ran| ran.status != Some(0)));
    assert!(!scene.path("dnf2/opt/file").exists() && !scene.path("zypper2/opt/file").exists());
    scene.hoist(&["repo", "dist"]).ends(2, &["is signed"]);
}

#[test]
fn the_metadata_says_what_createrepos_does() {
    let scene = Scene::new();
    scene.shell(&format!(
        "$HOIST build --to rpm,srpm {} -o 'ours/a & b'; cp -a ours theirs",
        project("tests/specs/features.spec")
    ));
    scene.shell("$HOIST repo ours; createrepo_c -q --no-database theirs");
    let elements = "import gzip, glob, sys, xml.etree.ElementTree as tree
for kind in ['primary', 'filelists', 'other']:
    for package in sorted(tree.parse(gzip.open(*glob.glob(f'{sys.argv[1]}/repodata/*-{kind}.xml.gz'))).getroot(), key=lambda package: package.get('pkgid') or package[3].text):
        print(*sorted({f'{parent.tag} {part.tag} {sorted(part.items())} {(part.text or str()).strip()!r}' for parent in package.iter() for part in parent}), sep='\\n')";
    let [ours, theirs] =
        ["ours", "theirs"].map(|directory| scene.run("python3", &["-c", elements, directory]).ok().stdout);
    let only =
        |one: &str, other: &str| Vec::from_iter(one.lines().filter(|line| !other.contains(line)).map(String::from));
    assert_eq!([only(&ours, &theirs), only(&theirs, &ours)], [[""; 0]; 2]);
    assert_eq!(ours.lines().count(), theirs.lines().count());
}

#[test]
fn an_update_reads_only_new_packages_and_keeps_what_clients_may_need() {
    let scene = Scene::new();
    scene.spec("", "%files");
    scene.write("groups.xml", "<comps/>\n");
    scene.shell("$HOIST build demo.spec; createrepo_c -q -g $PWD/groups.xml dist");
    let update = |counts: &str| {
        let named = scene.shell("grep -o 'repodata/[^\"]*' dist/repodata/repomd.xml");
        scene.hoist(&["repo", "dist"]).ends(0, &[counts]);
        assert!(named.lines().all(|path| scene.path("dist").join(path).exists()));
    };
    update("1 packages, of which 1 are new");
    scene.shell("$HOIST repack dist/*.rpm --set Release=2");
    update("2 packages, of which 1 are new");
    // The same name, size and time, but other bytes.
    scene.shell("cd dist; $HOIST repack *-2.*.rpm --set License=BSD -o ../new; touch -r *-2.*.rpm ../new/*; cp -p ../new/* .; rm *-1.x*.rpm");
    update("1 packages, of which 1 are new");
    scene.shell("echo damaged >dist/repodata/.listing-v1");
    update("1 packages, of which 1 are new");
    update("1 packages, of which 0 are new");
    assert_eq!(scene.shell("cd dist; ls -A | wc -l; zcat repodata/*primary* | grep -c BSD; grep -c 'type=\"group\"' repodata/repomd.xml"), "2\n1\n1\n");
}

#[test]
fn apt_installs_from_a_signed_repository_and_refuses_tampering() {
    let Signed(scene) = &Signed::new("ed25519");
    for (round, key) in [("file", WITH_FILE), ("agent", "--gpg-key Site --passphrase-file passphrase")] {
        scene.shell(&format!(
            "$HOIST build demo.spec --to deb,rpm -D 'dist .{round}'; $HOIST repo dist --apt {key} >{round}.sources"
        ));
        scene.apt_install(round, &format!("{round}.sources"), &format!("demo=1-1.{round}")).ok();
        assert_eq!(scene.read(format!("{round}/opt/file")), b"here\n");
    }
    assert_eq!(scene.line(&format!("repo dist --json {WITH_FILE}")).json()["new"], 0);
    scene.line("repo dist").ends(2, &["is signed"]);
    scene.shell("sed -i 's/^Date: .../Date: Xyz/' dist/InRelease");
    scene.apt_install("tampered", "file.sources", "demo").ends(100, &["BADSIG"]);
}
