//! A build that fails or is stopped says why, and leaves nothing half-made.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{HOIST, Ran, Scene};

#[test]
fn a_failed_step_shows_its_line_and_log_and_leaves_the_old_package() {
    let scene = Scene::new();
    scene.spec("", "%files");
    scene.build(&[]).ok();
    let old = scene.read(scene.package("demo"));
    scene.spec("", "%install\nseq 1000\ncp missing.so %{buildroot}\ntrue\n%files");
    let failed = scene.build(&[]).ends(1, &["%install failed", "demo.spec:11", "cannot stat 'missing.so'", "1000"]);
    let log = failed.stderr.split("the whole log is in ").nth(1).unwrap().lines().next().unwrap();
    assert!(String::from_utf8(scene.read(log)).unwrap().contains("\n1\n2\n3\n") && !failed.stderr.contains(" 900\n"));
    assert_eq!((scene.files("dist").len(), scene.read(scene.package("demo"))), (1, old));
}

#[test]
fn files_that_are_unpackaged_or_missing_stop_the_build() {
    let scene = Scene::new();
    for (files, words) in [
        ("/listed", &["1 installed file is unpackaged", "/stray", "demo.spec:11"][..]),
        ("/*\n/absent*", &["/absent*", "demo.spec:13"]),
        ("/*\n%doc README", &["README", "demo.spec:13"]),
        ("%dir /listed", &["/listed is not a directory"]),
    ] {
        scene.spec("", &format!("%install\ntouch %{{buildroot}}/{{listed,stray}}\n%files\n{files}"));
        scene.build(&[]).ends(1, words);
        assert!(scene.files("dist").is_empty());
    }
    scene.spec("", "%install\nln -s %{buildroot}/a %{buildroot}/b\n%files\n/b");
    scene.build(&[]).ends(1, &["points into the build root"]);
}

fn scene_with_noise() -> Scene {
    let scene = Scene::new();
    scene.shell("mkdir demo-1; head -c 12M /dev/urandom >demo-1/noise; tar -czf demo.tgz demo-1");
    let sections = "%package doc\nSummary: s\n%description doc\nd\n%prep\n%setup\n%install\ncp noise %{buildroot}\n%files\n/noise\n%files doc";
    scene.spec("Source: demo.tgz", sections);
    scene
}

#[test]
fn a_full_disk_at_any_stage_leaves_nothing() {
    let scene = scene_with_noise();
    // These fill up while unpacking, copying out, running %install and writing.
    for (directory, size) in [("cache", "4M"), ("cache", "16M"), ("cache", "28M"), ("dist", "4M")] {
        let script = format!(
            "mkdir -p {directory}; mount -t tmpfs -o size={size} none {directory}; $HOIST build demo.spec; status=$?; find dist cache/work* -type f 2>/dev/null; exit $status"
        );
        let ran = scene
            .run("unshare", &["-rm", "bash", "-c", &script])
            .ends(1, &["No space left on device", "the disk is full"]);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn ctrl_c_stops_a_step_and_clears_up() {
    let scene = Scene::new();
    scene.spec("", "%install\ntouch started; sleep 600\n%files");
    for options in [&[][..], &["--no-sandbox"]] {
        let child = scene.command(HOIST, &["build", "demo.spec"]).args(options).stderr(Stdio::piped()).spawn().unwrap();
        while !scene.run("find", &["cache", "-name", "started"]).stdout.contains("started") {
            std::thread::sleep(Duration::from_millis(20));
        }
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        Ran::from(child.wait_with_output().unwrap()).ends(130, &["interrupted"]);
        assert!(scene.files("dist").is_empty() && scene.files("cache/work-v1").is_empty());
    }
}

#[test]
fn after_a_signal_at_any_point_the_next_run_succeeds() {
    let scene = scene_with_noise();
    let started = std::time::Instant::now();
    scene.build(&["-o", "whole"]).ok();
    let length = started.elapsed();
    for step in 0..16 {
        scene.shell("rm -rf dist cache");
        let signal = if step % 4 == 3 { Signal::INT } else { Signal::KILL };
        let mut child = scene
            .command(HOIST, &["build", "demo.spec", "-q"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(length * step / 15);
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        scene.shell("shopt -s nullglob; for package in dist/*; do cmp $package whole/${package#dist/}; done");
        scene.shell("$HOIST build demo.spec; diff -r whole dist");
        assert_eq!(scene.files("cache/work-v1"), [""; 0]);
    }
}
