//! The macro language and `rpmspec`, against rpm's own.

use crate::support::{Rpm, Scene, project};

#[test]
fn macros_expand_as_in_rpm() {
    let scene = Scene::new();
    let cases = fs_err::read_to_string(project("tests/specs/macros.txt")).unwrap();
    for case in cases.split("\n\n").skip(1) {
        let expected = scene.rpm_tool(Rpm::New, "rpmspec", false, "top", &["--eval", case]).ok().stdout;
        assert_eq!(scene.rpm_tool(Rpm::New, "rpmspec", true, "top", &["--eval", case]).ok().stdout, expected, "{case}");
        // With no rpm installed, and in the sandbox, the built-in macros must do the same.
        scene.write("case", case);
        assert_eq!(
            scene.shell("RPM_CONFIGDIR=/none HOIST_SANDBOX=on $HOIST rpmspec --eval \"$(cat case)\"").trim_end(),
            expected.trim_end(),
            "{case}"
        );
    }
}

/// Builds macro text at random from the pieces whose interplay is hardest, with a fixed seed.
#[test]
fn random_macro_text_expands_as_in_rpm() {
    const PIECES: [&str; 24] = [
        "%a",
        "%{a}",
        "%{?a}",
        "%{!?b:x}",
        "%{?a:%f -o y}",
        "%b",
        "%%",
        " ",
        " ",
        "\n",
        "z",
        "%f ",
        "%{f 1 -o}",
        "%{f:p q}",
        "%{quote:m n}",
        "%{expand:%%a}",
        "%define b <%a>\n",
        "%global a %{?b}!\n",
        "%undefine a\n",
        "%{len:%a}",
        "%[1+0%{?c}]",
        "%1",
        "%{shrink: %b }",
        "%?b",
    ];
    let (scene, mut state) = (Scene::new(), 1u64);
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        PIECES[(state >> 33) as usize % PIECES.len()]
    };
    for _ in 0..150 {
        let text: String = (0..7).map(|_| next()).collect();
        let arguments = ["-D", "a A", "-D", "f(o) (%#:%*:%{-o})", "--eval", &text];
        let [theirs, ours] =
            [false, true].map(|is_drop_in| scene.rpm_tool(Rpm::New, "rpmspec", is_drop_in, "top", &arguments));
        assert_eq!((ours.status, ours.stdout), (theirs.status, theirs.stdout), "{text:?}");
    }
}

#[test]
fn rpmspec_answers_as_rpms_does() {
    let (scene, spec) = (Scene::new(), project("tests/specs/features.spec"));
    let format = r"%-12{NAME}|%5{EPOCH}|%{NEVRA}|%{SUMMARY:shescape}|%{URL:json}|%|VENDOR?{v}:{none}|%|ICON?{i}|%{ICON}\t100%%\n%{DESCRIPTION}\n";
    let arrays = r"[%{=NAME} %{REQUIRENAME} %{REQUIREFLAGS:depflags} %{REQUIREVERSION} %{REQUIREFLAGS:deptype} %{REQUIREFLAGS:hex}\n]%{#PROVIDES}\n";
    let history = r"[%{CHANGELOGTIME:day} %{CHANGELOGTIME:date} %{CHANGELOGNAME}\n%{CHANGELOGTEXT}\n][%{TRIGGERNAME} %{TRIGGERFLAGS:triggertype}\n]%{PREIN}%{POSTUNPROG}";
    for arguments in [
        &["-q"][..],
        &["-q", "--builtrpms"],
        &["-q", "--srpm"],
        &["-q", "--srpm", "--provides"],
        &["-q", "--requires", "--with", "never"],
        &["-q", "--requires", "--without=extras"],
        &["-q", "--provides", "--target", "aarch64-linux"],
        &["-q", "--conflicts"],
        &["-q", "--recommends"],
        &["-q", "--buildrequires"],
        &["-q", "--qf", format],
        &["-q", "--qf", arrays],
        &["-q", "--queryformat", history],
    ] {
        let [theirs, ours] = [false, true].map(|is_drop_in| {
            scene.rpm_tool(Rpm::New, "rpmspec", is_drop_in, "top", &[arguments, &[&spec]].concat()).ok().stdout
        });
        assert_eq!(ours, theirs, "{arguments:?}");
    }
    // %setup expands to other commands, with the same effect.
    scene.shell(&format!("grep -v '^%setup' '{spec}' >demo.spec"));
    let [theirs, ours] = [false, true]
        .map(|is_drop_in| scene.rpm_tool(Rpm::New, "rpmspec", is_drop_in, "top", &["-P", "demo.spec"]).ok().stdout);
    assert_eq!(ours, theirs);
    scene.hoist(&["rpmspec", "-q", "--qf", "%{NOSUCH}", "demo.spec"]).ends(1, &["unknown tag"]);
}

#[test]
fn a_query_is_answered_despite_what_only_stops_a_build() {
    let scene = Scene::new();
    let sections = "Source7: a\nSource: b\n%description\nd\n%prep -q\n%setup\necho caf";
    scene.write("demo.spec", [crate::support::PREAMBLE.as_bytes(), sections.as_bytes(), b"\xe9\n"].concat());
    for is_drop_in in [false, true] {
        assert_eq!(
            scene.rpm_tool(Rpm::Old, "rpmspec", is_drop_in, "top", &["-q", "--qf", "%{NVR}", "demo.spec"]).ok().stdout,
            "demo-1-1"
        );
    }
    scene.hoist(&["rpmbuild", "-bp", "demo.spec"]).ends(1, &["`-q` is ignored", "there is no Source0"]);
}

#[test]
fn a_query_skips_only_the_commands_that_cannot_change_its_answer() {
    let scene = Scene::new();
    scene.write("part", "%package included\nSummary: s\n%description included\nd\n%files included\n");
    let tags = "%global here .\n%define site %(echo >>ran; echo site)\n%define whole %%package whole\\\nSummary: %{site}\\\n%%description whole";
    let sections = "%install\nmkdir %{site}/a\n%global kept %{site}/kept\n%if \"%{site}/\" == \"site/\"\n%global chosen yes\n%endif\n\
        %(cat %{here}/part)\n%dir %{site}/a\n%{whole} %{?nothing:%{here}/}\n%files\n%{site}/b\n%post -p /%{site}/sh\n%{kept} %{chosen} %{site}/";
    scene.spec(tags, sections);
    let query = ["-q", "--qf", "%{NAME} %{SUMMARY} %{POSTINPROG} %{POSTIN}\n", "demo.spec"];
    let [theirs, ours] = [false, true].map(|is_drop_in| {
        scene.write("ran", "");
        (scene.rpm_tool(Rpm::New, "rpmspec", is_drop_in, "top", &query).ok().stdout, scene.read("ran").len())
    });
    assert_eq!(
        ours.0,
        "demo s /site/sh site/kept yes site/\ndemo-included s (none) (none)\ndemo-whole site (none) (none)\n"
    );
    assert_eq!(ours, (theirs.0, theirs.1 - 3));
}

#[test]
fn the_comparison_command_agrees_on_the_projects_specs() {
    let scene = Scene::new();
    let script = project("bench/compare_specs.py");
    let report = scene
        .run(
            "python3",
            &[
                "-B",
                &script,
                "--hoist",
                crate::support::HOIST,
                "--rpm",
                &Rpm::New.prefix(),
                &project("examples"),
                &project("tests/specs"),
            ],
        )
        .ok();
    assert!(report.stdout.contains("100.00%"), "{}", report.stdout);
}
