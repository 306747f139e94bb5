//! Faults that users of other packaging tools have reported.

use crate::support::compare::assert_readable;
use crate::support::{Rpm, Scene};

const LIBRARY: &str = "echo 'int f(void) { return 1; }' | cc -g -xc -shared -fPIC -Wl,--build-id -";

#[test]
fn the_default_is_threaded_zstd_with_exact_sizes_in_the_classic_format() {
    let scene = Scene::new();
    scene.spec("", "%install\nseq 100001 >%{buildroot}/odd\n%files\n/odd");
    scene.build(&[]).ok();
    assert_eq!(scene.query("demo", "--qf=%{PAYLOADCOMPRESSOR} %{SIZE}"), "zstd 588902");
    assert!(!scene.query("demo", "--requires").contains("LargeFiles"));
    assert_eq!(scene.shell("rpm2cpio dist/*.rpm | wc -c"), scene.query("demo", "--qf=%{ARCHIVESIZE}\n"));
    // The lead and the signature header come before what the size counts.
    assert_eq!(
        scene.query("demo", "--qf=%{SIGSIZE}"),
        (scene.read(scene.package("demo")).len() - 96 - 4408).to_string()
    );
}

#[test]
fn fourteen_thousand_excludes_are_applied() {
    let scene = Scene::new();
    let excludes: String = (0..14_000)
        .map(|number| format!("%exclude /opt/{}\n", [format!("f{number}.x"), format!("f{number}.*")][number % 2]))
        .collect();
    scene.spec("", &format!("%install\nmkdir %{{buildroot}}/opt; cd %{{buildroot}}/opt; touch f{{0..14000}}.x\n%files\n/opt/*\n{excludes}"));
    scene.build(&[]).ok();
    assert_eq!(scene.query("demo", "-l"), "/opt/f14000.x\n");
}

#[test]
fn a_file_over_four_gibibytes_gets_the_large_format() {
    let scene = Scene::new();
    scene.spec("", "%install\ncd %{buildroot}; truncate -s 4G huge; echo end >>huge; ln huge twin; echo small >z; ln -s z link\n%files\n/*");
    scene.build(&["--compress", "fast"]).ok();
    assert!(scene.query("demo", "--requires").contains("rpmlib(LargeFiles)"));
    assert_eq!(scene.query("demo", "--qf=%{LONGSIZE}[ %{LONGFILESIZES}]"), "4294967307 4294967300 1 4294967300 6");
    let read = format!(
        "{} -n - <dist/demo-1-1.x86_64.rpm | tar -xO ./huge ./z | (head -c 6; tail -c 4)",
        Rpm::New.tool("rpm2archive")
    );
    assert_eq!(scene.shell(&read), "small\nend\n");
}

#[test]
fn prebuilt_files_keep_their_bytes_and_get_no_build_id_link() {
    let scene = Scene::new();
    scene.shell(&format!(
        "mkdir demo-1; for n in setup untarred loose; do {LIBRARY} -Wl,-soname,lib$n.so -o lib$n.so; done"
    ));
    scene.shell("cp libsetup.so demo-1; tar -cf demo.tar demo-1; tar -czf other.tgz libuntarred.so");
    let install = "%install\ntar -xmf %{SOURCE1}; cp %{SOURCE2} .; install -Dt %{buildroot}/opt *.so\n%files\n/opt/*\n%exclude /opt/libexcluded.so";
    let compiles = format!("{LIBRARY} -o libown.so\n{LIBRARY} -O2 -o libexcluded.so");
    for (build, links) in [("# no command", 0), (&compiles, 1)] {
        scene.spec(
            "Source: demo.tar\nSource: other.tgz\nSource: libloose.so",
            &format!("%prep\n%setup\n%build\n{build}\n{install}"),
        );
        scene.shell("rm -rf dist root");
        scene.build(&["--for", "el9", "--nodeps"]).ok();
        scene.install(Rpm::New, "root", "dist/*");
        scene.shell("for n in setup untarred loose; do cmp lib$n.so root/opt/lib$n.so; done");
        assert_eq!(scene.files("root/usr/lib/.build-id").len(), links);
        assert_eq!(scene.files("root/usr/lib/debug/opt").len(), links);
    }
    assert!(scene.shell("file root/opt/libown.so").contains(", stripped"));
}

#[test]
fn the_driver_is_suggested_and_a_stub_provides_nothing() {
    let scene = Scene::new();
    let build = |place: &str, driver_needs: &str, run_path: &str| {
        let install = format!(
            "%install\nmkdir -p %{{buildroot}}/opt/{place}; cd %{{buildroot}}/opt\n{LIBRARY} -Wl,-soname,libcuda.so.1 {driver_needs} -o {place}/libcuda.so.1\n\
             {LIBRARY} -xnone -Wl,--no-as-needed {place}/libcuda.so.1 {run_path} -o libuser.so"
        );
        scene.spec("", &format!("%build\n:\n{install}\n%files\n/opt"));
        scene.build(&[])
    };
    let mentions_driver = |option| scene.query("demo", option).contains("libcuda.so.1()(64bit)");
    // A stub is known by its directory, or by needing no libc.
    for (place, needs) in [("stubs", "-Wl,--no-as-needed -lc"), ("lib", "-nostdlib")] {
        build(place, needs, "").ok();
        assert_eq!(["--provides", "--requires", "--suggests"].map(mentions_driver), [false, false, true]);
    }
    build("lib", "-Wl,--no-as-needed -lc", "").ok();
    assert_eq!(["--provides", "--requires", "--suggests"].map(mentions_driver), [true, true, false]);
    build("stubs", "", "-Wl,-rpath,/opt/stubs").ends(1, &["/opt/libuser.so has /opt/stubs on its run path"]);
}

#[test]
fn hard_links_are_stored_once() {
    let scene = Scene::new();
    scene.spec("", "%install\ncd %{buildroot}; head -c 300000 /dev/urandom >a; echo between >b; ln a c\n%files\n/*");
    scene.build(&["--compress", "none"]).ok();
    assert!(scene.read(scene.package("demo")).len() < 320_000);
    assert_readable(&scene);
    scene.install(Rpm::Old, "root", "dist/*");
    scene.shell("test root/a -ef root/c");
}

#[test]
fn dates_follow_source_date_epoch_and_bytes_follow_nothing_else() {
    let scene = Scene::new();
    scene.write("main.c", "#include <stdio.h>\nint main(void) { return puts(__DATE__ __FILE__); }\n");
    scene.spec("Source: main.c", "%prep\n%setup -c -T\n%build\ncp %{SOURCE0} .; cc -g -o main $PWD/main.c\n%install\ninstall -Dt %{buildroot}/opt main\ncp -p %{SOURCE0} %{buildroot}/opt\n%files\n/opt");
    // The second date is in the future, where clamping alone would let the clock through.
    for time in ["1700000000", "4000000000"] {
        scene.shell(&format!(
            "export SOURCE_DATE_EPOCH={time}; $HOIST build demo.spec -j2 --to rpm,srpm; mkdir -p elsewhere; umask 077; sleep 1; cp demo.spec main.c elsewhere
             cd elsewhere; TZ=Asia/Tokyo HOIST_CACHE=other $HOIST build demo.spec -j1 --to rpm,srpm; diff -r dist ../dist"
        ));
        assert_eq!(
            scene
                .run("rpm", &["-qp", "--qf=%{BUILDTIME}[ %{FILEMTIMES}]", "dist/demo-debuginfo-1-1.x86_64.rpm"])
                .stdout
                .replace(time, "")
                .trim(),
            ""
        );
    }
}

#[test]
fn a_scriptlets_text_stays_text() {
    let scene = Scene::new();
    scene.spec("", "%post\necho \"${V%%%%.*}\" '$(x)' \\\n  `y`\n%files");
    scene.build(&[]).ok();
    assert_eq!(scene.query("demo", "--qf=%{POSTIN}"), "echo \"${V%%.*}\" '$(x)' \\\n  `y`");
}
