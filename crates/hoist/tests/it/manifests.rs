//! NVIDIA's `redistrib_*.json`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::server::response;
use crate::support::Scene;

/// Writes the archives under `site`, and gives their manifest.
fn publish(scene: &Scene) -> Value {
    let mut manifest = json!({"release_date": "2025-01-01", "release_label": "9.1.0", "release_product": "demo"});
    for component in ["demo", "demo_extra"] {
        manifest[component] = json!({"name": "A demo", "license": "Demo EULA", "license_path": "demo/LICENSE.txt", "version": "9.1.0.7", "cuda_variant": ["12", "13"]});
        for (platform, major) in
            ["x86_64", "sbsa", "aarch64"].into_iter().flat_map(|platform| [(platform, 12), (platform, 13)])
        {
            let top = format!("{component}-linux-{platform}-9.1.0.7_cuda{major}-archive");
            let (library, path) =
                (format!("{top}/lib/lib{component}.so.9"), format!("{component}/linux-{platform}/{top}.tar.xz"));
            scene.library(&library, &format!("char platform[] = \"{platform}-{major}\";"), "");
            let mut bytes = scene.read(&library);
            bytes[18] = if platform == "x86_64" { 62 } else { 183 };
            scene.write(&library, bytes);
            let digest = scene.shell(&format!("echo x >{top}/LICENSE; mkdir -p $(dirname site/{path}); tar -I 'xz -0' -cf site/{path} {top}; sha256sum site/{path} | head -c 64"));
            let size = scene.read(format!("site/{path}")).len().to_string();
            manifest[component][format!("linux-{platform}")][format!("cuda{major}")] =
                json!({"relative_path": path, "sha256": digest, "md5": "0", "size": size});
        }
    }
    scene.write("site/redistrib_9.1.0.json", manifest.to_string());
    manifest
}

/// Serves `site`, but no archive until a second one has been asked for.
fn serve_in_pairs(scene: &Scene) -> String {
    let files: HashMap<_, _> =
        scene.files("site").into_iter().map(|path| (path[4..].to_owned(), scene.read(&path))).collect();
    let (listener, shared) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new((files, Mutex::new(0), Condvar::new())));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let shared = shared.clone();
            std::thread::spawn(move || {
                let (files, asked, changed) = &*shared;
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                let mut count = asked.lock().unwrap();
                *count += usize::from(path.ends_with(".xz"));
                changed.notify_all();
                let is_alone = changed
                    .wait_timeout_while(count, Duration::from_secs(20), |count| *count == 1)
                    .unwrap()
                    .1
                    .timed_out();
                stream
                    .write_all(&if is_alone { response(403, "", b"") } else { response(200, "", &files[path]) })
                    .unwrap();
            });
        }
    });
    url
}

#[test]
fn two_cpus_and_two_majors_build_in_one_command() {
    let scene = Scene::new();
    let mut manifest = publish(&scene);
    let url = serve_in_pairs(&scene);
    scene
        .line(&format!(
            "build {url}/redistrib_9.1.0.json --arch x86_64,aarch64 --cuda 12,13 --to rpm,deb,module --tree tree"
        ))
        .ok();
    assert_eq!(scene.files("dist").len(), 2 * 2 * 2 * 2 * 2);
    assert!(scene.shell("bsdtar -xOf dist/demo-cuda13-9.1.0.7-1.aarch64.rpm | strings").contains("sbsa-13"));
    assert_eq!(
        scene.files("tree/modulefiles"),
        ["tree/modulefiles/demo/9.1.0-cuda12", "tree/modulefiles/demo/9.1.0-cuda13"]
    );
    let script = "module load demo/9.1.0-cuda13; cat $DEMO_HOME/lib/libdemo{,_extra}.so | strings | grep -cx x86_64-13";
    assert_eq!(scene.with_modules("tree", script), "2\n");
    scene.line("module remove demo/9.1.0-cuda13 --arch aarch64 --tree tree").ok();
    assert_eq!(scene.with_modules("tree", script), "2\n");

    let local = "build site/redistrib_9.1.0.json --offline -o other";
    scene.line(&format!("{local} --component nothing")).ends(2, &["demo, demo_extra"]);
    scene.line(&format!("{local} --component demo --cuda 11")).ends(2, &["CUDA 11"]);
    for (key, value, word) in [
        ("size", "1".into(), "the manifest says 1"),
        ("sha256", "0".repeat(64), "does not match"),
        ("relative_path", "../x".into(), "relative_path"),
    ] {
        manifest["demo"]["linux-x86_64"]["cuda12"][key] = value.into();
        scene.write("site/redistrib_9.1.0.json", manifest.to_string());
        scene.line(local).ends(2, &[word]);
    }
    assert!(scene.files("other").is_empty());
    assert_eq!(scene.line(&format!("{local} --component demo-extra --cuda 13")).ok().stdout.lines().count(), 2);
}
