//! Where `hoist bump` finds releases, and what it does when a server misbehaves.

use crate::bump::{filled, sum};
use crate::server::{Server, response};
use crate::support::{HOIST, Ran, Scene};

fn package(scene: &Scene, path: &str, url: &str) {
    let text = format!(
        "from spack.package import *\nclass A(Package):\n    url = '{url}'\n    version('1.0.0', sha256='<1>')\n"
    );
    scene.write(path, filled(&text));
}

/// Answers each path with its page.
fn site(pages: &[(&'static str, &str)]) -> Server {
    let pages = Vec::from_iter(pages.iter().map(|(path, page)| (*path, filled(page))));
    Server::new(move |_, head| match pages.iter().find(|page| head.starts_with(&format!("get {} ", page.0))) {
        Some((_, page)) => response(200, "", page.as_bytes()),
        None => response(404, "", b""),
    })
}

fn with(scene: &Scene, variables: &[(&str, &str)], line: &str) -> Ran {
    Ran::of(scene.command(HOIST, &Vec::from_iter(line.split(' '))).envs(variables.iter().copied()))
}

#[test]
fn the_recipes_own_urls_lead_to_directories_and_manifests() {
    let server = site(&[
        ("/a/", "<a href='../'>up</a> <a href='v0.9/'>old</a> <a href='v1.1/'>new</a>"),
        (
            "/a/v1.1/",
            "<a href='a-1.1.0.tar.gz'>x</a> <a href='a-1.1.1.tar.gz'>x</a> <a href='a-1.1.1.tar.gz.sig'>x</a>",
        ),
        ("/a/v1.1/a-1.1.0.tar.gz", "one"),
        ("/a/v1.1/a-1.1.1.tar.gz", "two"),
        ("/redist/", "<a href='redistrib_0.9.0.json'>x</a> <a href='redistrib_1.2.0.json'>x</a> <a href='n/'>x</a>"),
        (
            "/redist/redistrib_1.2.0.json",
            r#"{"n": {"linux-sbsa": {"relative_path": "n/linux-sbsa/n-linux-sbsa-1.2.0-archive.tar.xz", "sha256": "<b>"}}}"#,
        ),
    ]);
    let scene = Scene::new();
    package(&scene, "all/a/package.py", &format!("{}/a/v1.0/a-1.0.0.tar.gz", server.url));
    package(
        &scene,
        "all/n/package.py",
        &format!("{}/redist/n/linux-sbsa/n-linux-sbsa-1.0.0-archive.tar.xz", server.url),
    );
    let report = scene.line("bump --check all --json").ends(1, &["2 are out of date"]).json();
    assert_eq!(report["recipes"][0]["newer"], serde_json::json!(["1.1.0", "1.1.1"]));
    scene.line("bump all/n").ok().prints(&[&format!("+    version('1.2.0', sha256='{}')", sum('b'))]);
    scene
        .line("bump --check all")
        .ends(1, &[])
        .prints(&["all/a   1.0.0    1.1.1   outdated", "all/n   1.2.0    1.2.0   current"]);
    scene.line("bump all/a").ok().prints(&[scene.shell("printf two | sha256sum | head -c 64").as_str()]);
    assert_eq!(scene.files("cache/downloads-v1").len(), 2);
    scene.line("bump --check all/a").ok();
}

#[test]
fn a_version_needs_no_listing_where_the_recipe_derives_its_address() {
    let (scene, server) = (Scene::new(), site(&[("/demo-2.tar.gz", "two"), ("/demo-3.tar.gz", "<!DOCTYPE html>")]));
    scene.spec(&format!("Source0: {}/demo-%{{version}}.tar.gz", server.url), "%files");
    scene.line("bump demo.spec 3").ends(2, &["is a web page"]);
    scene.line("bump demo.spec 4").ends(2, &["demo-4.tar.gz", "404"]);
    scene.line("bump demo.spec 2").ok().prints(&["-Version: 1\n+Version: 2\n"]);
    scene.shell("printf two >demo-2.tar.gz; sha256sum -c sources");
}

#[test]
fn pips_index_gives_checksums_and_changed_requirements() {
    let wheel = |version, digit| {
        format!(
            r#"{{"filename": "x", "url": "/f/a_b-{version}-py3-none-any.whl", "hashes": {{"sha256": "<{digit}>"}}, "core-metadata": true}}"#
        )
    };
    let server = site(&[
        ("/simple/a-b/", &format!(r#"{{"files": [{}, {}]}}"#, wheel("1.0.0", '1'), wheel("1.1.0", 'a'))),
        ("/f/a_b-1.0.0-py3-none-any.whl.metadata", "Requires-Dist: six\nRequires-Dist: gast\n"),
        ("/f/a_b-1.1.0-py3-none-any.whl.metadata", "Requires-Dist: nvtx\nRequires-Dist: gast\n"),
    ]);
    let scene = Scene::new();
    package(&scene, "package.py", "https://h/packages/py3/a/a-b/a_b-1.0.0-py3-none-any.whl");
    let index = format!("{}/simple", server.url.replace("//", "//me:hunter2@"));
    let ran = with(&scene, &[("PIP_INDEX_URL", &index)], "bump package.py --json").ok();
    assert_eq!(ran.json()["advice"], serde_json::json!(["1.1.0 now requires nvtx", "1.1.0 no longer requires six"]));
    assert!(!format!("{}{}{}", ran.stdout, ran.stderr, scene.shell("cat package.py")).contains("hunter2"));
}

#[test]
fn github_is_read_page_by_page_and_alone_gets_the_token() {
    let release = |version: &str, more: &str| {
        let url = format!("https://github.com/o/a/releases/download/v{version}/a-{version}.tar.gz");
        filled(&format!(
            r#"[{{"tag_name": "v{version}", {more} "assets": [{{"browser_download_url": "{url}", "digest": "sha256:<a>"}}]}}]"#
        ))
    };
    let server = Server::new(move |number, head| match number {
        0 => response(429, "Retry-After: 0\r\n", b""),
        _ if head.contains("page=2") => response(200, "", release("1.1.0", "").as_bytes()),
        _ => response(
            200,
            "Link: </repos/o/a/releases?page=2>; rel=\"next\"\r\n",
            release("2.0.0", r#""prerelease": true,"#).as_bytes(),
        ),
    });
    let scene = Scene::new();
    package(&scene, "package.py", "https://github.com/o/a/releases/download/v1.0.0/a-1.0.0.tar.gz");
    let variables = [("GITHUB_API_URL", server.url.as_str()), ("GITHUB_TOKEN", "hunter2")];
    with(&scene, &variables, "bump package.py").ends(0, &["added 1.1.0\n"]);
    assert!(
        server
            .requests()
            .iter()
            .all(|head| head.contains("get /repos/o/a/releases?") && head.contains("bearer hunter2"))
    );
    with(&scene, &variables[1..], &format!("bump package.py --pre --from {}/other", server.url))
        .ends(0, &["added 2.0.0\n"]);
    assert!(!server.requests().last().unwrap().contains("hunter2"));
}

#[test]
fn a_server_that_fails_stalls_or_limits_the_rate_is_named() {
    let scene = Scene::new();
    package(&scene, "package.py", "https://h/a-1.0.0.tar.gz");
    let (before, silent) = (scene.read("package.py"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let limited =
        Server::new(|_, _| response(403, "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 9999999999\r\n", b""));
    for (url, words) in [
        (Server::new(|_, _| response(503, "", b"")).url, ["503", "--from"]),
        (format!("http://{}", silent.local_addr().unwrap()), ["stalled", "HOIST_HTTP_TIMEOUT"]),
        (limited.url, ["rate limit", "GITHUB_TOKEN"]),
    ] {
        with(&scene, &[("HOIST_HTTP_TIMEOUT", "1")], &format!("bump package.py 2.0.0 --from {url}/")).ends(1, &words);
        assert_eq!(scene.read("package.py"), before);
    }
}

#[test]
fn files_at_hand_show_what_changed_in_gpu_support() {
    let scene = Scene::new();
    scene.shell("mkdir files; cp $TOOLS/wheels/nvidia_nvjpeg_cu11* files/a-1.0.0.zip; cp $TOOLS/wheels/nvidia_nvjpeg_cu12* files/a-2.0.0.zip");
    package(&scene, "package.py", "https://h/a-1.0.0.zip");
    scene.line("bump package.py --from files --sources files").ends(0, &["from 1.0.0 to 2.0.0, GPU support:", "sm_35"]);
}
