//! Bad input gets an error with its place and a remedy. Input that is merely saved differently gets none.

use crate::support::{PREAMBLE, Scene, project};

#[test]
fn a_bad_spec_is_refused_at_its_line() {
    let scene = Scene::new();
    for (tags, sections, line, words) in [
        ("Requirs: a", "", 6, "there is no tag `requirs`"),
        ("some text", "", 6, "is not a tag"),
        ("Version: 2", "", 6, "already has this tag"),
        ("Epoch: one", "", 6, "whole number"),
        ("Requires: a >=", "", 6, "version of `a` is missing"),
        ("Requires: (a or b and c)", "", 6, "parentheses"),
        ("Requires(later): a", "", 6, "cannot qualify"),
        ("Source1: a\nSource1: b", "", 7, "defined twice"),
        ("%if 1", "", 6, "add %endif"),
        ("%endif", "", 6, "no %if open"),
        ("%if word\n%endif", "", 6, "double quotes"),
        ("%if %{undefined_name}\n%endif", "", 6, "%undefined_name is not defined"),
        ("Provides: %{open", "", 6, "never closed"),
        ("%define loop %loop\nURL: %loop", "", 7, "uses itself"),
        ("%{error:by the recipe}", "", 6, "by the recipe"),
        ("%{lua: error('in Lua')}", "", 6, "in Lua"),
        ("%include absent.inc", "", 6, "absent.inc"),
        ("%include demo.spec", "", 1, "already has this tag"),
        ("ExclusiveArch: s390x", "%files", 1, "build it for s390x"),
        ("Requires: a = %{unknown_version}", "%files", 6, "%unknown_version is not defined"),
        ("", "%files extra", 9, "no package demo-extra"),
        ("", "%package extra\nSummary: s", 9, "lacks a %description"),
        ("", "%prep\n%setup -z", 10, "no option -z"),
        ("", "%prep\n%patch3", 10, "no Patch3"),
        ("", "%build\n%build", 10, "second %build"),
        ("", "%post -p <lua>\nnot lua", 9, "Lua failed"),
        ("", "%post\n%my_service_post a\n%files", 10, "%my_service_post is not defined"),
        ("", "%files\nrelative", 10, "does not start with /"),
        ("", "%files\n%attr(999,root) /a", 10, "%attr(MODE, USER, GROUP)"),
        ("", "%files\n%{_metainfodir}/a", 10, "--for debian12"),
    ] {
        scene.spec(tags, sections);
        scene.build(&[]).ends(2, &[&format!("demo.spec:{line}:"), words]);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let scene = Scene::new();
    let doubling = |first: &str, keyword: &str| {
        let levels: String =
            (1..60).map(|level| format!("%{keyword} m{level} %{{m{0}}}%{{m{0}}}\n", level - 1)).collect();
        format!("%define m0 {first}\n{levels}URL: x%{{m59}}")
    };
    scene.write("self.inc", "%include self.inc\n");
    for (tags, words) in [
        (doubling(&"x".repeat(999), "define"), "doubles itself"),
        (doubling("x", "global"), "doubles itself"),
        (format!("%if {}1", "(".repeat(100_000)), "nest more than"),
        ("%include self.inc".into(), "includes itself"),
        ("%{lua: local text = 'x'; while true do text = text .. text end}".into(), "memory"),
        ("%{lua: while true do end}".into(), "endless loop"),
        ("%{lua: load(string.dump(function() end))()}".into(), "Lua failed"),
    ] {
        scene.spec(&tags, "");
        scene.hoist(&["show", "demo.spec"]).ends(2, &[words]);
    }
}

#[test]
fn a_file_that_is_no_recipe_is_named() {
    let scene = Scene::new();
    scene.spec("", "%files");
    scene.shell("$HOIST build demo.spec --to rpm,srpm; head -c 5000 dist/*.src.rpm >cut.src.rpm; tar -cf a.tar demo.spec; : >empty.spec; cp /bin/true binary");
    for (input, words) in [
        ("absent.spec", "absent.spec"),
        ("home", "holds no file"),
        ("a.tar", "--name"),
        ("empty.spec", "no Name tag"),
        ("binary", "--name"),
        ("cut.src.rpm", "cut off"),
    ] {
        scene.hoist(&["build", input]).ends(2, &[words]);
    }
    scene.build(&["--for", "el7"]).ends(2, &["el8"]);
    scene.build(&["--arch", "vax"]).ends(2, &["aarch64"]);
    scene.build(&["--sources", "nowhere"]).ends(2, &["nowhere"]);
    scene.write("site.toml", "\nsandbx = false\n");
    scene.build(&[]).ends(2, &["site.toml:2", "sandbx"]);
}

#[test]
fn a_spec_gives_the_same_packages_however_it_was_saved() {
    let scene = Scene::new();
    let clean = fs_err::read_to_string(project("tests/specs/features.spec")).unwrap();
    scene.write("demo.spec", &clean);
    scene.build(&["-o", "clean"]).ok();
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shouted = clean
        .replace("\nName:", "\nNAME :")
        .replace("\nLicense:", "\n\n  license:")
        .replace("\n%install", "\n%INSTALL ");
    let latin1_comment = [b"# caf\xe9\n", clean.as_bytes()].concat();
    for variant in [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{clean}").into(),
        clean.trim_end().into(),
        utf16,
        shouted.into(),
        latin1_comment,
    ] {
        scene.write("demo.spec", variant);
        scene.shell("$HOIST build demo.spec; diff -r clean dist");
    }
    scene.write("demo.spec", [PREAMBLE.as_bytes(), b"%description\ncaf\xe9\n"].concat());
    scene.build(&[]).ends(2, &["demo.spec:7", "UTF-8"]);
}

#[test]
fn paths_with_blanks_and_quotes_work() {
    let scene = Scene::new();
    scene.shell(
        r#"odd="it's a \"dir\" 100%{x} é"; mkdir -p "$odd/demo-1"; cd "$odd"; echo x >demo-1/file; tar -cf demo.tar demo-1"#,
    );
    scene.spec("Source: demo.tar", "%prep\n%setup\n%install\ncp file %{buildroot}\n%files\n/file");
    scene.shell(r#"odd=$(echo it*); HOIST_CACHE="$odd/cache" $HOIST build demo.spec --sources "$odd" -o "$odd/out"; test -s "$odd"/out/*.rpm"#);
    scene
        .run("bash", &["-c", r#"HOIST_CACHE="$(echo it*)" $HOIST build demo.spec --no-sandbox"#])
        .ends(2, &["without blanks"]);
}
