//! Bumps of the real recipes, which then build.

use crate::payloads;
use crate::support::Scene;

fn recipes() -> String {
    std::env::var("HOIST_RECIPES").unwrap()
}

#[test]
fn cudnn_comes_back_to_its_maintainers_spec_and_builds() {
    let scene = Scene::new();
    scene.shell(&format!(
        r#"sed -e '/^Version/s/9.6.0.74/9.4.0.58/; /^Release/s/1%/3%/; /^\* Sat Dec 14/,+2d' {0}/cuda-cudnn.spec >cuda-cudnn.spec
        file() {{
          local name=cudnn-$1-9.6.0.74_cuda12-archive.tar.xz
          echo "\"$1\": {{\"cuda12\": {{\"relative_path\": \"cudnn/$1/$name\", \"sha256\": \"$(sha256sum | head -c 64)\"}}}}"
        }}
        echo "{{\"cudnn\": {{\"version\": \"9.6.0.74\", $(cat {1}/cudnn-linux-x86_64-* | file linux-x86_64), $(echo unused | file linux-sbsa)}}}}" >redistrib_9.6.0.json
        author=$(sed -n 's/^\* Sat Dec 14 2024 \(.*\) - .*/\1/p' {0}/cuda-cudnn.spec)
        SOURCE_DATE_EPOCH=$(date +%s -ud 2024-12-14T12:00) $HOIST bump cuda-cudnn.spec --from redistrib_9.6.0.json --maintainer "$author"
        cmp cuda-cudnn.spec {0}/cuda-cudnn.spec
        $HOIST build cuda-cudnn.spec --sources {1} --compress none"#,
        recipes(),
        payloads()
    ));
    assert_eq!(scene.shell("wc -l <sources; ls dist | head -n 1"), "2\ncuda-cudnn-9.6.0.74-1.x86_64.rpm\n");
}

#[test]
fn dalis_index_is_matched_by_cpu_and_flavour() {
    let scene = Scene::new();
    scene.shell(&format!(
        r#"{{ echo 'import platform'; echo 'from spack.package import *'; echo 'class PyDali(PythonPackage):'
          for cpu in x86_64 aarch64; do
            echo "    if platform.machine() == '$cpu':"
            sed -n "s/.*href=\"\(.*1.36.0.*$cpu.whl\)#sha256=\([^\"]*\).*/        version('1.36.0-cuda120', sha256='\2', url='\1')/p" {0}/dali-index.html
          done; }} >package.py"#,
        recipes()
    ));
    let ran = scene.line(&format!("bump package.py 1.41.0 --json --from {}/dali-index.html", recipes())).ok().json();
    let describe = |added: &serde_json::Value| {
        format!("{} {} {}", added["version"], added["arch"], &added["checksum"].as_str().unwrap()[..6])
    };
    assert_eq!(
        Vec::from_iter(ran["added"].as_array().unwrap().iter().map(describe)).join(", ").replace('"', ""),
        "1.41.0-cuda120 x86_64 240b41, 1.41.0-cuda120 aarch64 5b9edd, 1.41.0-cuda110 x86_64 6b1299, 1.41.0-cuda110 aarch64 7ec004"
    );
}
