//! `hoist rpmbuild`, as Makefiles and mock call it.

use crate::support::{Rpm, Scene};

/// Each step notes that it ran.
fn scene_with_steps() -> Scene {
    let scene = Scene::new();
    let note = |step: &str| format!("%{step}\necho {step} >>{}\n", scene.at("ran"));
    let steps = format!(
        "{}%setup\n{}{}{}cp file %{{buildroot}}\n{}{}",
        note("prep"),
        note("conf"),
        note("build"),
        note("install"),
        note("check"),
        note("clean")
    );
    scene.spec("Source: demo.tgz\n%global debug_package %{nil}", &format!("{steps}%files\n/file"));
    scene.shell("mkdir demo-1; echo x >demo-1/file; cp demo.spec demo-1; tar -czf demo.tgz demo-1");
    scene
}

#[test]
fn each_goal_runs_the_steps_and_leaves_the_files_that_rpmbuilds_does() {
    let scene = scene_with_steps();
    for rpm in [Rpm::Old, Rpm::New] {
        for commands in [
            &["-bp demo.spec"][..],
            &["-bf demo.spec"],
            &["-bc demo.spec", "-bi --short-circuit demo.spec", "-bl demo.spec", "-bb --short-circuit demo.spec"],
            &["-bs demo.spec", "--rebuild top/SRPMS/demo-1-1.src.rpm"],
            &["-ba --nocheck --noclean demo.spec"],
            &["-bb --target x86_64,noarch --rmsource demo.spec"],
            &["-bd demo.spec"],
            &["-ta demo.tgz"],
        ] {
            let outcome = |is_drop_in| {
                scene.shell("rm -rf top; : >ran; mkdir -p top/SOURCES; cp demo.tgz top/SOURCES");
                let mut wrote = Vec::new();
                for command in commands {
                    let arguments: Vec<_> = command.split(' ').chain(["--nodeps"]).collect();
                    let printed = scene.rpm_tool(rpm, "rpmbuild", is_drop_in, "top", &arguments).ok().stdout;
                    wrote.extend(printed.lines().filter(|line| line.starts_with("Wrote: ")).map(String::from));
                }
                // rpmbuild --rebuild also deletes the user's own copy of each source.
                let is_compared =
                    |path: &String| !(path.contains("/.") || commands.len() == 2 && path.contains("SOURCES"));
                (scene.shell("cat ran"), wrote, Vec::from_iter(scene.files("top").into_iter().filter(is_compared)))
            };
            assert_eq!(outcome(true), outcome(false), "{rpm:?} {commands:?}");
        }
    }
}

#[test]
fn a_link_named_rpmbuild_works_with_no_rpm_installed() {
    let scene = scene_with_steps();
    scene.write(
        "home/.rpmmacros",
        format!(
            "%_sourcedir {}\n%_rpmdir {}\n%dist .mine\n%_rpmfilename %%{{NAME}}-%%{{RELEASE}}.rpm\n",
            scene.at(""),
            scene.at("out")
        ),
    );
    let printed = scene.shell("ln -s $HOIST rpmbuild; ln -s $HOIST rpmspec; export RPM_CONFIGDIR=/none; ./rpmbuild -bb demo.spec; ./rpmspec -q demo.spec");
    assert!(
        printed.contains(&format!("Wrote: {}\n", scene.at("out/demo-1.mine.rpm")))
            && printed.ends_with("\ndemo-1-1.mine.x86_64\n"),
        "{printed}"
    );
    scene.install(Rpm::Old, "root", "out/*");
    scene.run("./rpmbuild", &["-bb", "--nodirtokens", "demo.spec"]).ends(1, &["--nodirtokens", "unsupported"]);
    scene.run("./rpmbuild", &["-bb", "absent.spec"]).ends(1, &["absent.spec"]);
}

#[test]
fn scripts_get_the_users_environment_unless_the_sandbox_is_on() {
    let scene = Scene::new();
    scene.spec("", "%install\necho \"[$TOKEN]\" >%{buildroot}/file\n%files\n/file");
    let built = |variables| {
        scene.shell(&format!(
            "TOKEN=mine {variables} $HOIST rpmbuild -bb --quiet demo.spec; bsdtar -xOf home/rpmbuild/RPMS/*/*.rpm"
        ))
    };
    assert_eq!(
        [built(""), built("HOIST_SANDBOX=on"), built("HOIST_SANDBOX=on RPM_CONFIGDIR=/none")],
        ["[mine]\n", "[]\n", "[]\n"]
    );
}

#[test]
fn a_build_in_place_uses_the_current_directory() {
    let scene = scene_with_steps();
    scene.shell("cd demo-1; echo edited >file; $HOIST rpmbuild -bb --build-in-place demo.spec; test -f file");
    assert_eq!(scene.shell("bsdtar -xOf home/rpmbuild/RPMS/*/*.rpm"), "edited\n");
}

#[test]
fn no_build_root_lets_a_spec_delete_the_users_files() {
    let scene = Scene::new();
    scene.shell("mkdir -p staged/opt; echo kept | tee staged/opt/kept >home/kept; ln -s staged to-staged; ln -s home to-home; ln -s / to-slash");
    // Were the guard to fail, this would still remove only the test's own files.
    let removes = format!("cd %{{buildroot}}/ && rm -f kept opt/kept .{}", scene.at("home/kept"));
    scene.spec(
        "",
        &format!(
            "%install\nmkdir -p %{{buildroot}}; ({removes}); touch %{{buildroot}}/new\n%clean\n{removes}\n%files\n/new"
        ),
    );
    let keeps_root = ["-D", "__spec_install_pre %{___build_pre}", "-D", "_unpackaged_files_terminate_build 0"];
    for rpm in [Rpm::Old, Rpm::New] {
        for root in ["staged", "to-staged", "to-home", "to-slash", "home"] {
            scene
                .rpm_tool(
                    rpm,
                    "rpmbuild",
                    true,
                    "top",
                    &[&["-bb", "--buildroot", root, "demo.spec"][..], &keeps_root].concat(),
                )
                .ends(0, &["may hold your files"]);
            assert_eq!(scene.shell("cat staged/opt/kept home/kept; readlink to-slash"), "kept\nkept\n/\n");
        }
    }
    scene.write("staged/kept.la", "# kept.la - a libtool library file\n");
    scene.spec("", &format!("%install\nrm -r %{{buildroot}}; ln -s {} %{{buildroot}}\n%files\n/*", scene.at("staged")));
    scene.shell("$HOIST rpmbuild -bb demo.spec; test -f staged/kept.la -a -f staged/opt/kept");
    scene.spec("", &format!("%global buildroot {}\n%install\n{removes}\n%files", scene.at("staged")));
    scene.hoist(&["rpmbuild", "-bb", "demo.spec"]).ends(1, &["could delete"]);
}

#[test]
fn a_build_root_that_the_user_names_is_used_when_that_is_safe() {
    let scene = Scene::new();
    scene.spec("", "%install\nmkdir -p %{buildroot}; echo $RUN >%{buildroot}/new\n%files\n/new");
    assert_eq!(
        scene.shell(
            "for run in 1 2; do RUN=$run $HOIST rpmbuild -bi --quiet --buildroot fresh demo.spec; cat fresh/new; done"
        ),
        "1\n2\n"
    );
    // With no scripts there is nothing to fear, even from the real root.
    scene.spec("", &format!("%files\n{}", scene.at("fresh/new")));
    scene.shell("ln -s / to-slash; $HOIST rpmbuild -bb --buildroot to-slash demo.spec");
    assert_eq!(scene.shell("bsdtar -xOf home/rpmbuild/RPMS/*/*.rpm; cat fresh/new"), "2\n2\n");
}
