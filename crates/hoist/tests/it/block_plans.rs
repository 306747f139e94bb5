//! What `files/config.yaml` means, and what is said of one that is wrong.

use serde_json::Value;

use crate::support::Scene;

fn plan(scene: &Scene, words: &str) -> Value {
    scene.line(&format!("show --json blocks/Group/{words}")).ok().json()
}

fn modules(plan: &Value) -> String {
    Vec::from_iter(plan["packages"].as_array().unwrap().iter().map(|build| build["module"].as_str().unwrap())).join(" ")
}

#[test]
fn keys_are_text_and_a_version_is_matched_exactly() {
    let scene = Scene::new();
    scene.block("a", "versions:\n  1.10:\n  1.2;1.2.1 11.2:\n  2.{1..3}.{0,5}:", "");
    assert_eq!(
        modules(&plan(&scene, "a")),
        "a/1.10 a/1.2 a/1.2.1 a/11.2 a/2.1.0 a/2.1.5 a/2.2.0 a/2.2.5 a/2.3.0 a/2.3.5"
    );
    assert_eq!(modules(&plan(&scene, "a@1.2")), "a/1.2");
    assert_eq!(modules(&plan(&scene, "a@2.2.*")), "a/2.2.0 a/2.2.5");
    scene.line("show blocks/Group/a@1.1").ends(2, &["1.10"]);
}

#[test]
fn version_keys_expand_as_in_bash() {
    let (scene, mut random) = (Scene::new(), fastrand::Rng::with_seed(7));
    let pieces = ["1", ".", "{2,30}", "{1..3}", "{9..7}", "{a,b{c,d}}", "{,.1}", "{08..10}", "_x"];
    for _ in 0..25 {
        let key = format!("1{}", String::from_iter((0..3).map(|_| random.choice(pieces).unwrap())));
        scene.block("a", &format!("versions: {{'{key}': }}"), "");
        let theirs = scene.shell(&format!("printf '%s\\n' a/{key} | awk '!seen[$0]++' | xargs"));
        assert_eq!(modules(&plan(&scene, "a")), theirs.trim(), "{key}");
    }
}

#[test]
fn a_layer_replaces_or_appends_and_never_leaks() {
    let scene = Scene::new();
    let config = "defaults: {configure_args: [d], compile_in_sourcetree: false}\nshasums: []\nversions:
  1:
    config: {configure_args+: [c]}
    variants: [{configure_args+: [v]}, {suffix: -b, configure_args: [own]}, {suffix: -c, configure_args: ~}]
  2:";
    scene.block("a", config, "");
    let plan = plan(&scene, "a");
    let arguments = plan["packages"].as_array().unwrap().iter().map(|build| build["configure_args"].to_string());
    assert_eq!(Vec::from_iter(arguments), [r#"["d","c","v"]"#, r#"["own"]"#, "[]", r#"["d"]"#]);
}

#[test]
fn variants_are_chosen_by_system_cpu_kernel_and_name() {
    let scene = Scene::new();
    let config = "versions:\n  1:\n    variants:
      - {suffix: -site, systems: ['.*.cluster.example']}
      - {suffix: -arm, target_cpus: [arm64]}
      - {suffix: -both, target_cpus: [x86_64, aarch64], kernels: [Linux, Darwin]}
      - {suffix: -mac, kernels: [Darwin]}
      - {suffix: -named, variant: [debug]}";
    scene.block("a", config, "");
    assert_eq!(modules(&plan(&scene, "a --system other")), "a/1-both");
    assert_eq!(modules(&plan(&scene, "a --system n1.cluster.example --arch aarch64")), "a/1-site a/1-arm a/1-both");
    assert!(modules(&plan(&scene, "a --variant debug")).contains("a/1-named"));
    scene.line("show blocks/Group/a --system other").ok().prints(&["(line 6): skipped", "cluster.example", "Darwin"]);
    scene.line("build blocks/Group/a --system other --dry-run").ends(0, &["(line 7) is skipped", "a/1-both"]);
    assert!(!scene.path("dist").exists());
}

#[test]
fn an_error_names_its_line_and_the_nearest_word_and_blocks_one_version() {
    for (entry, words) in [
        ("{config: {restage: stable}}", "relstage"),
        ("{config: {relstage: stabel}}", "stable"),
        ("{config: {configure_args: --one}}", "list"),
        ("{config: {group: MPI}}", "group_deps"),
        ("{config: {suffix: /../../x}}", "suffix"),
        ("{config: {urls: [{ulr: x}]}}", "url"),
        ("{config: {systems: ['(']}}", "("),
    ] {
        let scene = Scene::new();
        let block = scene.block("a", &format!("versions:\n  1: {entry}\n  2:"), &crate::blocks::installing(":"));
        scene.line(&format!("build {block} --tree tree")).ends(2, &["config.yaml:4", words]);
        assert_eq!(scene.files("tree/modulefiles"), ["tree/modulefiles/a/2"], "{entry}");
        scene.line(&format!("build {block}@2 --tree tree")).ok();
    }
}

#[test]
fn a_block_saved_on_windows_builds_the_same() {
    let scene = Scene::new();
    let block = scene.block("a", crate::blocks::ONE_VERSION, &crate::blocks::program("a", "echo $V"));
    scene.shell(&format!("sed -i '1s/^/\\xef\\xbb\\xbf/; s/$/\\r/' {block}/{{build,modulefile,files/config.yaml}}"));
    scene.line(&format!("build {block} --tree tree")).ok();
    assert_eq!(scene.with_modules("tree", "module load a; a"), "1.0\n");
}

#[test]
fn a_file_that_would_grow_without_end_is_refused() {
    let scene = Scene::new();
    let doubling = String::from_iter((1..60).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)));
    for config in [
        format!("k0: &k0 x\n{doubling}versions: {{1: {{config: {{docfiles: *k59}}}}}}"),
        format!("versions: {{'{}': }}", "{1..99}".repeat(9)),
        format!("versions: {}", "[".repeat(100_000)),
    ] {
        scene.line(&format!("show {}", scene.block("a", &config, ""))).ends(2, &["config.yaml:"]);
    }
}
