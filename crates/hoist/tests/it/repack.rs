//! `hoist repack` and `hoist rpmrebuild`.

use crate::support::compare::{assert_readable, differing_tags};
use crate::support::{Rpm, Scene, project};

const SEALS: [&str; 4] = ["Sha1header", "Sha256header", "Sigmd5", "Sigsize"];

/// Has rpmbuild make `old.rpm`, which uses every feature.
fn scene_with_features() -> Scene {
    let (scene, spec) = (Scene::new(), project("tests/specs/features.spec"));
    scene
        .rpm_tool(
            Rpm::New,
            "rpmbuild",
            false,
            "top",
            &["-bb", "--nodebuginfo", "-D", "_binary_payload w3.zstdio", &spec],
        )
        .ok();
    scene.shell("mv top/RPMS/x86_64/features-1*.rpm old.rpm");
    scene
}

/// The tags in which the one package in `dist` differs from `old.rpm`.
fn changes(scene: &Scene) -> Vec<String> {
    let [new] = scene.files("dist").try_into().unwrap();
    differing_tags(scene, &new, "old.rpm").into_iter().filter(|tag| !SEALS.contains(&tag.as_str())).collect()
}

#[test]
fn a_new_release_changes_nothing_else() {
    let scene = scene_with_features();
    let original = scene.read("old.rpm");
    for command in [
        "$HOIST repack old.rpm --set release=4",
        "EDITOR=\"sed -i 's/^Release:.*/Release: 4/'\" $HOIST repack old.rpm --edit",
        "$HOIST rpmrebuild -bnp -r 4 -d dist old.rpm",
        "$HOIST rpmrebuild -p -d dist --define 'next 4' --change-spec-preamble=\"sed 's/^Release:.*/Release: %{next}/'\" old.rpm",
    ] {
        scene.shell(&format!("rm -rf dist; {command}"));
        assert_eq!(changes(&scene), ["Provideversion", "Release", "Requireversion"], "{command}");
        let relations = scene.query("features", "--provides") + &scene.query("features", "--requires");
        assert!(relations.contains("features(x86-64) = 2:1.2~rc1-4") && !relations.contains("3^post"), "{relations}");
        assert!(scene.read(scene.package("features")).ends_with(&original[original.len() - 500..]));
        assert_readable(&scene);
    }
    assert_eq!(scene.read("old.rpm"), original);
    scene.shell("cp dist/*/*.rpm .; ! $HOIST repack ./features-*.rpm --set Vendor=x -o .; cmp features-*.rpm dist/*/*");
}

#[test]
fn tags_dependencies_and_scriptlets_are_edited() {
    let scene = scene_with_features();
    let edits = [
        ["--set", "Name=renamed"],
        ["--drop", "Epoch"],
        ["--set", "Vendor=100% \"ours\""],
        ["--drop", "BugURL"],
        ["--drop", "Requires=extras"],
        ["--set", "Requires=shadow-utils >= 4"],
        ["--add", "Requires(post)=coreutils"],
        ["--add", "Post=echo \"${V%%.*}\""],
        ["--drop", "Pretrans"],
        ["--add", "Preun=echo more"],
        ["--drop", "Triggers=ksh"],
    ];
    scene.hoist(&[&["repack", "old.rpm"], edits.as_flattened()].concat()).ok();
    let query = |format: &str| scene.query("renamed", &format!("--qf={format}"));
    assert_eq!(query("%{NEVR} %{VENDOR} %{BUGURL} %{PRETRANS}"), "renamed-1.2~rc1-3^post 100% \"ours\" (none) (none)");
    assert_eq!(
        query("%{POSTIN}|%{PREUNPROG} %{PREUN}"),
        "echo installed\necho from a file\necho \"${V%%.*}\"|/bin/sh /bin/true\necho more"
    );
    let needs = query("[%{REQUIREFLAGS:deptype} %{REQUIRENEVRS}\n]");
    for line in ["pre,postun shadow-utils >= 4", "post coreutils", "config config(renamed) = 1.2~rc1-3^post"] {
        assert!(needs.lines().any(|need| need == line), "{line} is not in {needs}");
    }
    assert!(!needs.contains("extras") && !needs.contains("/bin/true") && !query("[%{TRIGGERNAME} ]").contains("ksh"));
    assert!(scene.query("renamed", "--provides").contains("renamed(x86-64) = 1.2~rc1-3^post"));
    assert!(scene.query("renamed", "--filerequire").contains("/usr/bin/tool\t/bin/bash"));
    assert_readable(&scene);
    for (edit, words) in [
        (["--drop", "Requires=absent"], "no such requires"),
        (["--set", "Release=1-2"], "may not hold"),
        (["--set", "Colour=red"], "no tag `colour`"),
        (["--add", "Pretrans=echo"], "is run by <lua>"),
        (["--drop-file", "/absent"], "no file /absent"),
    ] {
        scene.hoist(&[&["repack", "old.rpm", "-o", "none"], &edit[..]].concat()).ends(2, &[words]);
    }
    assert!(scene.files("none").is_empty());
}

#[test]
fn a_new_payload_keeps_every_attribute() {
    let scene = scene_with_features();
    for codec in ["zstd", "gzip", "xz", "bzip2", "lzma", "none"] {
        scene.shell(&format!(
            "rm -rf dist; $HOIST repack old.rpm --compress {codec} -o between; $HOIST repack between/* --compress zstd"
        ));
        let is_about_layout = |tag: &String| {
            tag.starts_with("Payload") || ["Fileinodes", "Filedevices", "Dependsdict"].contains(&tag.as_str())
        };
        assert!(changes(&scene).iter().all(is_about_layout), "{:?}", changes(&scene));
        assert_readable(&scene);
    }
    scene.install(Rpm::New, "root", "dist/*");
    assert_eq!(scene.shell("stat -c %h root/usr/share/features/first"), "3\n");
}

#[test]
fn files_are_added_replaced_removed_and_moved() {
    let scene = Scene::new();
    let library = "echo 'int f(void) { return 1; }' | cc -s -xc -shared -fPIC - -Wl,-soname";
    let install = format!(
        "%install\ncd %{{buildroot}}; mkdir -p usr/lib64 etc; {library},libold.so.1 -o usr/lib64/libold.so.1; echo a >etc/a.conf\n\
         echo data >usr/lib64/data; ln -s /usr/lib64/data usr/absolute; ln -s ../usr/lib64/data etc/relative; ln -s ../etc/a.conf usr/back"
    );
    scene.spec("", &format!("{install}\n%files\n/usr/*\n/etc/relative\n%config %attr(600, root, adm) /etc/a.conf"));
    scene.shell(&format!("$HOIST build demo.spec -o old; echo b >b; {library},libnew.so.2 -o new.so"));
    scene.shell("$HOIST repack old/* --drop-file '/usr/lib64/libold*' --replace-file /etc/a.conf=b --move /usr=/opt/demo --add-file /opt/libnew.so.2=new.so");
    scene.install(Rpm::Old, "root", "dist/*");
    assert_eq!(
        scene.shell("cd root; cat etc/relative opt/demo/back; readlink opt/demo/absolute"),
        "data\nb\n/opt/demo/lib64/data\n"
    );
    let provides = scene.query("demo", "--provides");
    assert!(provides.contains("libnew.so.2()(64bit)") && !provides.contains("libold"), "{provides}");
    assert!(
        scene
            .query("demo", "--qf=[%{FILENAMES} %{FILEMODES:octal} %{FILEGROUPNAME} %{FILEFLAGS}\n]")
            .contains("/etc/a.conf 100600 adm 1")
    );
    scene.shell(
        "$HOIST repack old/* --drop-file / -o empty; rpm -K --nosignature empty/*; rpm -qlp empty/* | grep 'no files'",
    );
}

#[test]
fn rpmrebuilds_filters_and_scripts_apply() {
    let scene = scene_with_features();
    let script = "cd $RPM_BUILD_ROOT/usr/share/features; echo new | tee de.txt >added; rm nothing";
    let files = "sed -e /nothing/d -e 's/4755/0755/' -e '$a /usr/share/features/add*'";
    let arguments = ["rpmrebuild", "-p", "-d", "dist", "--change-files", script, "--change-spec-files", files];
    let filters =
        ["--change-spec-requires", "sed /extras/d", "--change-spec-post", "sed s/installed/changed/", "old.rpm"];
    assert!(scene.hoist(&[&arguments[..], &filters].concat()).ok().stdout.starts_with("result: "));
    scene.install(Rpm::New, "root", "dist/*/*");
    assert_eq!(scene.shell("cd root/usr; cat share/features/{de.txt,added}; stat -c %a bin/tool"), "new\nnew\n755\n");
    assert!(
        scene.query("features", "--qf=%{POSTIN}").starts_with("echo changed")
            && !scene.query("features", "-R").contains("extras")
    );
    scene
        .hoist(&["rpmrebuild", "-p", "-f", "sed '$a %build'", "old.rpm"])
        .ends(1, &["cannot apply %build", "is kept in"]);
    scene.hoist(&["rpmrebuild", "-pI", "old.rpm"]).ends(1, &["-I", "unsupported"]);
}

#[test]
fn a_written_spec_builds_the_same_package_again() {
    let scene = scene_with_features();
    scene.shell("$HOIST rpmrebuild -p -s again.spec old.rpm; $HOIST build again.spec");
    scene.rpm_tool(Rpm::New, "rpmbuild", false, "top", &["-bb", "-D", "_rpmdir theirs", "again.spec"]).ok();
    let facts = "for option in --dump --scripts --triggers --filetriggers --changelog --provides --recommends --filecaps \
        '--qf=%{NEVRA}%{DESCRIPTION}%{VCS}[%{FILELANGS}%{FILEFLAGS}%{FILEVERIFYFLAGS}%{FILENLINKS}]'; do rpm -qp $option $1; done; rpm -qpR $1 | grep -v rpmlib | sort -u";
    let of = |package: &str| scene.shell(&format!("set -- {package}; {facts}"));
    scene.write("expected", of("old.rpm"));
    for again in ["dist/*", "theirs/*/*"] {
        scene.write("found", of(again));
        // A spec cannot end a script with a newline, or give the size of a ghost.
        scene.shell("sed -i 's|/state [0-9]*|/state 0|' expected found; diff -B expected found");
    }

    // Text that reads like a spec stays text.
    scene.write("script", "cat <<'END' >/dev/null\n%files\n%if ${V%%.*}\nEND");
    scene.shell("$HOIST repack old.rpm --set Post=@script --add 'Description=%package x' -o odd; $HOIST rpmrebuild -p -r 5 -d odd odd/*.rpm");
    assert_eq!(scene.shell("rpm -qp --qf %{POSTIN} odd/x86_64/*").as_bytes(), scene.read("script"));
}

#[test]
fn an_installed_package_is_repacked() {
    let scene = Scene::new();
    scene.spec(
        "",
        "%install\nmkdir %{buildroot}/etc; cd %{buildroot}/etc; echo a >a; ln a b; echo c >c\n%files\n/etc/*",
    );
    scene.shell("$HOIST build demo.spec -o old");
    scene.install(Rpm::Old, "root", "old/*");
    scene.write("home/.rpmmacros", "%_dbpath /db\n");
    let repack = |more: &[&str]| {
        scene.run("unshare", &[&["-r", crate::support::HOIST, "repack", "demo", "--root", "root"], more].concat())
    };
    repack(&[]).ok();
    scene.shell("diff -r old dist; echo changed >root/etc/a; rm root/etc/c");
    repack(&[]).ends(1, &["etc/c is missing"]);
    repack(&["--drop-file", "/etc/c"]).ends(0, &["etc/a has changed"]);
    scene.install(Rpm::New, "again", "dist/*");
    assert_eq!(scene.read("again/etc/b"), b"changed\n");
    scene.hoist(&["repack", "absent"]).ends(2, &["neither a file nor a package"]);
}

#[test]
fn a_source_package_and_a_foreign_one_are_repacked() {
    let scene = Scene::new();
    scene.spec("", "%files");
    scene.shell("$HOIST build demo.spec --to rpm,srpm --arch ppc64le -o old; $HOIST repack old/* --set Release=2");
    assert_eq!(scene.files("dist"), ["dist/demo-1-2.ppc64le.rpm", "dist/demo-1-2.src.rpm"]);
    assert_readable(&scene);
}

#[test]
fn a_cut_or_corrupt_package_gives_no_output() {
    let scene = scene_with_features();
    let whole = scene.read("old.rpm");
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    let cuts = [0, 50, 200, 6000, whole.len() - 1].map(|length| whole[..length].to_vec());
    for bytes in cuts.into_iter().chain([flipped(1), flipped(7000), flipped(whole.len() - 20)]) {
        scene.write("bad/bad.rpm", bytes);
        for more in [["--set", "Release=2"], ["--drop-file", "/etc"]] {
            scene.hoist(&[&["repack", "bad/bad.rpm"], &more[..]].concat()).ends(2, &["cannot read bad/bad.rpm"]);
        }
        scene.hoist(&["repo", "bad"]).ends(2, &["bad.rpm"]);
        assert!(scene.files("dist").is_empty() && scene.files("bad").len() == 1);
    }
}

#[test]
fn format_six_unknown_tags_and_old_encodings_survive() {
    use hoist_formats::rpm::{Header, Reader, Value, tag};
    let scene = Scene::new();
    scene.spec("Vendor: Ren_", "%install\necho a >%{buildroot}/a\n%files\n/a");
    scene.build(&["-o", "built"]).ok();
    let (path, unknown) = (scene.path("built/demo-1-1.x86_64.rpm"), Value::Binary(vec![1, 2, 3]));
    let (built, bytes) = (Reader::open(&path).unwrap(), scene.read(&path));
    let mut header = built.header.clone();
    header.set(9999, unknown.clone());
    header.set_numbers(tag::RPMFORMAT, [6]);
    let mut header = header.encode(tag::HEADERIMMUTABLE).unwrap();
    let place = |bytes: &[u8], text: &[u8]| bytes.windows(text.len()).position(|window| window == text);
    let accent = place(&header, b"Ren_").unwrap() + 3;
    header[accent] = 0xe9;
    let seals = Header::default().encode(tag::HEADERSIGNATURES).unwrap();
    scene.write("old.rpm", [&bytes[..96], &seals, &header, &bytes[built.payload_start as usize..]].concat());
    for (edit, is_v6) in [("--set=Release=1.1", true), ("--move=/a=/b", false)] {
        scene.shell(&format!("rm -rf dist; $HOIST repack old.rpm {edit}"));
        let new = Reader::open(&scene.path(&scene.package("demo"))).unwrap();
        assert!(new.header.get(9999) == Some(&unknown) && place(&new.header_bytes, b"Ren\xe9\0").is_some());
        assert_eq!(new.signature.get(tag::SHA3_256HEADER).is_some(), is_v6);
        assert_eq!(new.signature.tags().all(|tag| tag < 1000), is_v6);
        scene.install(Rpm::New, &format!("root-{is_v6}"), "dist/*");
    }
}
