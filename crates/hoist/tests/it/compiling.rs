//! Builds from source: build systems, debug packages and dependency generators.

use crate::support::compare::{DIVIDED_DEBUGINFO, OLDER_RPM, RENUMBERED, ZSTD, assert_same_packages};
use crate::support::{Rpm, Scene};

const CHANGELOG: &str = "%changelog\n* Mon Jan 01 2024 Tests\n- First.";
const FILES: &str = "%package libs\nSummary: s\n%description libs\nd\n%files\n%{_bindir}/*\n%files libs\n%{_libdir}/*";

/// A program and a versioned library, with the files of three build systems.
fn project() -> Scene {
    let scene = Scene::new();
    for (name, text) in [
        ("answer.c", "int answer(void)\n{\n    return 42; /* in the library */\n}\n"),
        (
            "main.c",
            "#include <stdio.h>\nint answer(void);\nint main(void) { printf(\"%d\\n\", answer()); return 0; }\n",
        ),
        ("answer.map", "ANSWER_1 { global: answer; local: *; };\n"),
        (
            "configure.ac",
            "AC_INIT([demo], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        ),
        (
            "Makefile.am",
            "lib_LTLIBRARIES = libanswer.la\nlibanswer_la_SOURCES = answer.c\nlibanswer_la_LDFLAGS = -Wl,--version-script=answer.map\n\
             bin_PROGRAMS = main\nmain_LDADD = libanswer.la\n",
        ),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)\nproject(demo C)\ninclude(GNUInstallDirs)\nadd_library(answer answer.c)\nadd_executable(main main.c)\n\
             target_link_libraries(main answer)\ninstall(TARGETS main answer)\nenable_testing()\nadd_test(NAME runs COMMAND main)\n",
        ),
        (
            "meson.build",
            "project('demo', 'c')\nexecutable('main', 'main.c', link_with: library('answer', 'answer.c', install: true), install: true)\n",
        ),
    ] {
        scene.write(&format!("demo-1/{name}"), text);
    }
    scene
}

fn assert_runs_and_debugs(scene: &Scene) {
    scene.shell("rm -rf root");
    scene.install(Rpm::New, "root", "dist/*");
    assert_eq!(scene.shell("LD_LIBRARY_PATH=root/usr/lib64 root/usr/bin/main"), "42\n");
    assert!(scene.shell("file -L root/usr/lib64/libanswer.so").contains(", stripped"));
    let root = scene.at("root");
    let gdb = format!(
        "gdb -batch -iex 'set debug-file-directory {root}/usr/lib/debug' -iex 'set substitute-path /usr/src {root}/usr/src'"
    );
    assert!(scene.shell(&format!("{gdb} -ex 'list answer' root/usr/lib64/libanswer.so")).contains("in the library"));
    scene.shell("rm -r dist");
}

#[test]
fn each_build_system_gives_packages_that_run_and_debug() {
    let scene = project();
    scene.shell("(cd demo-1; autoreconf -i 2>&1); tar -czf demo.tgz demo-1");
    for (system, target) in [("autotools", &[][..]), ("cmake", &["--for", "el9"]), ("meson", &["--for", "fedora"])] {
        scene.spec(&format!("Source: demo.tgz\nBuildSystem: {system}"), FILES);
        scene.build(target).ok();
        if !target.is_empty() {
            assert!(scene.query("demo-libs-debuginfo", "--provides").contains("debuginfo(build-id)"));
            assert!(scene.query("demo-debuginfo", "--recommends").contains("demo-debugsource(x86-64)"));
            assert!(scene.query("demo-debugsource", "-l").contains("/main.c"));
        }
        assert!(!scene.query("demo-libs", "-l").contains(".la"));
        assert_runs_and_debugs(&scene);
    }
}

#[test]
fn compressed_debug_sections_and_a_long_release_still_debug() {
    let scene = project();
    scene.shell("tar -czf demo.tgz demo-1");
    let build = "%prep\n%setup\n%build\ncc -gdwarf-4 -gz -shared -fPIC answer.c -o libanswer.so; cc -g main.c -L. -lanswer -o main\n\
        %install\ninstall -Dm555 -t %{buildroot}%{_bindir} main; ln %{buildroot}%{_bindir}/{main,twin}; install -Dt %{buildroot}%{_libdir} *.so";
    scene.spec("Source: demo.tgz", &format!("{build}\n{FILES}"));
    scene.build(&["-D", &format!("dist .{}", "long".repeat(12))]).ok();
    assert_runs_and_debugs(&scene);
}

#[test]
fn a_compiled_package_matches_rpmbuild_through_the_drop_in() {
    let scene = project();
    scene.shell("(cd demo-1; autoreconf -i 2>&1); mkdir -p top/SOURCES; tar -czf top/SOURCES/demo.tgz demo-1");
    scene.spec(
        "Source: demo.tgz",
        &format!("%prep\n%autosetup\n%build\n%configure\n%make_build\n%install\n%make_install\n{FILES}\n{CHANGELOG}"),
    );
    let divided = ["-D", "_debuginfo_subpackages 1", "-D", "_debugsource_packages 1"];
    for (rpm, options) in [(Rpm::Old, &[][..]), (Rpm::New, &[]), (Rpm::New, &divided)] {
        for (is_drop_in, name) in [(false, "theirs"), (true, "ours")] {
            scene.rpm_tool(rpm, "rpmbuild", is_drop_in, "top", &[&["-bb", "demo.spec"], options].concat()).ok();
            scene.shell(&format!("rm -rf {name}; mv top/RPMS {name}"));
        }
        assert_same_packages(&scene, "ours", "theirs", &[RENUMBERED, OLDER_RPM, DIVIDED_DEBUGINFO]);
    }
}

#[test]
fn python_projects_build_with_their_dependencies() {
    let scene = Scene::new();
    let needs = "['Foo_Bar>=1.0,<2', 'old; python_version < \"3\"']";
    let setup = format!(
        "from setuptools import setup\nsetup(name='My.Demo', version='1.0rc1', packages=['demo'], install_requires={needs}, entry_points={{'console_scripts': ['demo=demo:main']}})\n"
    );
    scene.write("demo-1/setup.py", setup);
    scene.write("demo-1/demo/__init__.py", "def main():\n    print('from Python')\n");
    scene.shell("tar -czf demo.tgz demo-1");
    let python = scene.shell("python3 -c 'import sysconfig; print(sysconfig.get_python_version(), end=\"\")'");
    let classic = "%prep\n%autosetup\n%build\n%py3_build\n%install\n%py3_install\n%check\n%py3_check_import demo\n%files\n%{python3_sitelib}/*";
    for (tags, sections) in
        [("", classic), ("BuildSystem: pyproject\nBuildOption(install): demo", "%files -f %{pyproject_files}")]
    {
        scene.spec(&format!("Source: demo.tgz\nBuildArch: noarch\n{tags}"), &format!("{sections}\n%{{_bindir}}/demo"));
        scene.build(&[]).ok();
        assert!(scene.query("demo", "--provides").contains("python3dist(my-demo) = 1~rc1"));
        let requires = scene.query("demo", "--requires");
        assert!(
            requires.contains(&format!("(python{python}dist(foo-bar) < 2~~ with python{python}dist(foo-bar) >= 1)")),
            "{requires}"
        );
        assert!(requires.contains(&format!("python(abi) = {python}")) && !requires.contains("(old)"));
    }
    scene.install(Rpm::New, "root", "dist/*");
    assert_eq!(
        scene.shell(&format!("PYTHONPATH=root/usr/lib/python{python}/site-packages root/usr/bin/demo")),
        "from Python\n"
    );
}

#[test]
fn generators_filters_and_translations_match_rpmbuild() {
    let scene = Scene::new();
    scene.write("list-plugins", "#!/bin/sh\nwhile read -r file; do echo \"$(basename \"$file\") = 1\"; done\n");
    let tags = r"Source: list-plugins
%global _local_file_attrs plugin:inline
%global __plugin_path ^/opt/plugins/.
%global __plugin_exclude_path skipped
%global __plugin_provides %{SOURCE0}
%global __plugin_namespace plugin
%global __inline_magic script
%define __inline_recommends() seen(%{name}:%{basename:%1})
%global __requires_exclude ^(/bin/dash|libm\\.so.*)$
%global __provides_exclude_from ^/opt/private/";
    let install = r"%install
cd %{buildroot}; mkdir -p opt/{plugins,private} usr/share/{applications,metainfo,pkgconfig,locale/{de,pt_BR}/LC_MESSAGES,man/fr/man1} usr/lib/sysusers.d
touch opt/plugins/{one,skipped} usr/share/metainfo/a.metainfo.xml usr/share/locale/{de,pt_BR}/LC_MESSAGES/demo.mo; echo .TH >usr/share/man/fr/man1/demo.1
for shell in dash zsh; do printf '#!/bin/%%s\necho\n' $shell >opt/$shell; chmod 755 opt/$shell; done; echo '#!/bin/ksh' >opt/plain
for place in opt opt/private; do echo 'double cos(double); double f(double x) { return cos(x); }' | cc -s -xc -shared -fPIC - -lm -o $place/lib${place##*/}.so; done
printf 'Name: a\nDescription: a\nVersion: 1\n' >usr/share/pkgconfig/a.pc
printf 'v=1\nName: b\nDescription: b\nVersion: 2\nRequires: a >= ${v}\n' >usr/share/pkgconfig/b.pc
printf 'Type=Application\nMimeType=text/a;text/b;\n' >usr/share/applications/demo.desktop
printf '# users\nu demo - Demo /\ng gpu 44\n' >usr/lib/sysusers.d/demo.conf
cd -
%find_lang demo --with-man
%files -f demo.lang
/opt
/usr/lib/sysusers.d/*
/usr/share/{applications,metainfo,pkgconfig}";
    scene.spec(tags, &format!("{install}\n{CHANGELOG}"));
    scene.build(&[]).ok();
    scene.build_theirs(Rpm::New, "__brp_strip_comment_note %{nil}");
    assert_same_packages(&scene, "dist", "theirs/RPMS", &[ZSTD]);
}
