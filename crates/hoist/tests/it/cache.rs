//! Reuse, and that nothing in the cache can spoil a build.

use crate::support::Scene;

/// The build changes its unpacked sources in place.
fn scene_with_archive() -> Scene {
    let scene = Scene::new();
    scene.shell("mkdir demo-1; seq 1500000 >demo-1/large; echo one >demo-1/small; tar -czf demo.tgz demo-1");
    scene.spec(
        "Source: demo.tgz",
        "%prep\n%setup -q\necho more >>small\n%install\ncp large small %{buildroot}\necho ruined >large\n%files\n/*",
    );
    scene
}

fn entries(scene: &Scene) -> String {
    scene.shell("find cache -type f -printf '%i %p\\n' | sort")
}

#[test]
fn a_rebuild_neither_unpacks_nor_compresses_again() {
    let scene = scene_with_archive();
    scene.build(&["-o", "first"]).ok();
    let before = entries(&scene);
    assert!(before.contains("unpacked") && before.contains("compressed"));
    scene.shell("$HOIST build demo.spec; diff -r first dist");
    scene.shell("sed -i 's/^Release: 1/Release: 2/' demo.spec; touch demo.tgz; $HOIST build demo.spec --for el8,el9");
    assert_eq!(entries(&scene), before);
}

#[test]
fn a_changed_source_with_the_same_name_size_and_time_is_unpacked_afresh() {
    let scene = scene_with_archive();
    scene.shell("tar -cf demo.tgz demo-1; touch -d 2020-01-01 demo.tgz; $HOIST build demo.spec");
    scene.shell(
        "sed -i 's/^one/two/; s/\\x00one/\\x00two/' demo.tgz; touch -d 2020-01-01 demo.tgz; $HOIST build demo.spec",
    );
    assert_eq!(scene.shell("bsdtar -xOf dist/*.rpm ./small"), "two\nmore\n");
}

#[test]
fn a_damaged_entry_never_spoils_a_build() {
    let scene = scene_with_archive();
    scene.build(&["-o", "first"]).ok();
    for damage in [
        "printf X | dd of=$file bs=1 seek=5000 conv=notrunc status=none",
        "printf X | dd of=$file bs=1 seek=$(($(stat -c %s $file) - 50)) conv=notrunc status=none",
        "truncate -s 4000 $file",
        ": >$file",
        "cp $(find cache -type f | sort | head -n 1) swap; mv swap $file",
        "rm $file; mkdir $file",
    ] {
        scene.shell(&format!(
            "for file in $(find cache -type f); do {damage}; done; $HOIST build demo.spec; diff -r first dist"
        ));
    }
}

#[test]
fn builds_at_once_share_one_cache() {
    let scene = scene_with_archive();
    scene.shell("for n in 1 2 3 4; do $HOIST build demo.spec -o out$n & done; wait; for n in 2 3 4; do diff -r out1 out$n; done; test -s out1/*.rpm");
}

#[test]
fn the_cache_keeps_to_its_limit_and_can_be_trimmed() {
    let scene = scene_with_archive();
    let size = |arguments: &[&str]| {
        let shown = scene.hoist(&[&["cache", "--json"], arguments].concat()).ok().stdout;
        serde_json::from_str::<serde_json::Value>(&shown).unwrap()["size"].as_u64().unwrap()
    };
    scene.build(&[]).ok();
    assert!(size(&[]) > 10_000_000);
    assert!((1..5_000_000).contains(&size(&["trim", "5MB"])));
    scene.write("site.toml", "cache-limit = \"2MB\"\n");
    scene.build(&[]).ok();
    assert!(size(&[]) <= 2_000_000);
    scene.write("cache/not-ours", "kept");
    assert_eq!(size(&["clear"]), 0);
    assert_eq!(scene.files("cache"), ["cache/not-ours"]);
}
