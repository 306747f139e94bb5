//! Sources by URL, and their checksums.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::server::{Server, ranged, response};
use crate::support::{HOIST, Ran, Scene};

fn scene_for(url: &str) -> Scene {
    let scene = Scene::new();
    scene.spec(&format!("Source: {url}"), "%install\ncp %{SOURCE0} %{buildroot}/data\n%files\n/data");
    scene
}

fn packaged(scene: &Scene) -> String {
    scene.shell("bsdtar -xOf dist/*.rpm")
}

fn cut(mut response: Vec<u8>, missing: usize) -> Vec<u8> {
    response.truncate(response.len() - missing);
    response
}

#[test]
fn a_download_follows_redirects_retries_resumes_and_is_cached() {
    let server = Server::new(|number, head| match number {
        _ if head.starts_with("get /old") => response(302, "Location: ../new\r\n", b""),
        1 => response(503, "", b""),
        3 => cut(ranged(head, "v1", b"0123456789"), 6),
        _ => ranged(head, "v1", b"0123456789"),
    });
    let scene = scene_for(&format!("{}/old/file#/renamed", server.url));
    scene.build(&[]).ok();
    assert_eq!(packaged(&scene), "0123456789");
    assert!(server.requests()[5].contains("range: bytes=4-"));
    scene.build(&["--offline"]).ok();
    assert_eq!(server.requests().len(), 6);
    scene.shell("echo damaged >cache/downloads*/*");
    scene.build(&["--offline"]).ends(2, &["--offline"]);
    scene.build(&[]).ok();
    assert_eq!(packaged(&scene), "0123456789");
}

#[test]
fn a_later_run_resumes_but_never_joins_two_versions() {
    for (second_version, body, expected) in [("v1", "....456789", "0123456789"), ("v2", "abcdefghij", "abcdefghij")] {
        let server = Server::new(move |number, head| match number {
            0 => cut(ranged(head, "v1", b"0123456789"), 6),
            1 => response(404, "", b""),
            _ => ranged(head, second_version, body.as_bytes()),
        });
        let scene = scene_for(&format!("{}/file", server.url));
        scene.build(&[]).ends(2, &["404", "demo.spec:6"]);
        scene.build(&[]).ok();
        assert_eq!(packaged(&scene), expected);
    }
}

#[test]
fn a_source_that_changes_is_refused_until_accepted() {
    let server = Server::new(|number, _| response(200, "", if number == 0 { b"first" } else { b"second" }));
    let scene = scene_for(&format!("{}/file", server.url));
    scene.build(&[]).ok();
    scene.shell("rm -r cache");
    scene.build(&[]).ends(2, &["does not match", "--accept-changed"]);
    assert_eq!(packaged(&scene), "first");
    // A file from --sources is neither held to the record nor put in it.
    scene.write("local/file", "local");
    scene.build(&["--sources", "local"]).ok();
    scene.build(&[]).ends(2, &["--accept-changed"]);
    scene.build(&["--accept-changed"]).ok();
    scene.build(&[]).ok();
    assert_eq!(packaged(&scene), "second");
}

/// Users keep these files, so every later release must read this very one.
#[test]
fn a_record_in_format_one_is_honoured() {
    let scene = Scene::new();
    let url = format!("file://{}/data", scene.at("remote%20files"));
    scene.shell(&format!(
        "records=home/.local/state/hoist/checksums-v1; mkdir -p $records
         echo \"$(printf right | sha256sum | cut -c-64)  \"'{url}' >$records/$(printf %s '{url}' | sha256sum | cut -c-64)"
    ));
    scene.spec(
        &format!("Source: {}", url.replace('%', "%%")),
        "%install\ncp %{SOURCE0} %{buildroot}/data\n%files\n/data",
    );
    scene.write("remote files/data", "wrong");
    scene.build(&[]).ends(2, &["--accept-changed"]);
    scene.write("remote files/data", "right");
    scene.build(&["--offline"]).ok();
}

#[test]
fn a_checksum_that_the_recipe_gives_must_match() {
    let server = Server::new(|_, _| response(200, "", b"served"));
    let scene = scene_for(&format!("{}/file", server.url));
    for listing in ["sha512sum --tag file >../sources", "md5sum file >../sources"] {
        scene.shell(&format!("mkdir -p local; cd local; printf other >file; {listing}"));
        scene.build(&["--accept-changed"]).ends(2, &["does not match", "demo.spec:6"]);
        assert!(scene.files("dist").is_empty());
        scene.shell(&format!("cd local; printf served >file; {listing}; printf other >file"));
        scene.build(&["--sources", "local"]).ends(2, &["does not match"]);
        scene.build(&["-o", "good"]).ok();
    }
    scene.write("sources", "SHA512 (file) = 12\n");
    scene.build(&[]).ends(2, &["sources:1", "not a checksum"]);
}

#[test]
fn a_proxy_is_chosen_by_scheme_and_bypassed_on_request() {
    let (origin, proxy) =
        (Server::new(|_, _| response(200, "", b"direct")), Server::new(|_, _| response(200, "", b"proxied")));
    for (variables, expected) in
        [("http_proxy=$P", "proxied"), ("https_proxy=$P", "direct"), ("http_proxy=$P no_proxy=a,127.0.0.1", "direct")]
    {
        let scene = scene_for(&format!("{}/file", origin.url));
        scene.shell(&format!("P={}; {variables} $HOIST build demo.spec", proxy.url));
        assert_eq!(packaged(&scene), expected, "{variables}");
    }
}

#[test]
fn credentials_reach_only_their_own_server() {
    let other = Server::new(|number, _| response(if number == 0 { 200 } else { 403 }, "", b"data"));
    let location = format!("Location: {}/file\r\n", other.url);
    let server = Server::new(move |_, _| response(302, &location, b""));
    let scene = scene_for(&format!("{}/file?token=hunter2#/file", server.url.replace("//", "//user:hunter2@")));
    let runs = [
        scene.build(&[]).ok(),
        scene.build(&["--accept-changed"]).ends(2, &["403"]),
        scene.hoist(&["show", "demo.spec"]).ok(),
    ];
    assert!(server.requests()[0].contains("authorization: basic") && !other.requests()[0].contains("authorization"));
    assert!(runs.iter().all(|ran| !format!("{}{}", ran.stdout, ran.stderr).contains("hunter2")));
    assert_eq!(scene.run("grep", &["-r", "hunter2", "cache", "home", "dist"]).status, Some(1));
}

#[test]
fn https_trusts_the_systems_certificates_and_no_others() {
    let scene = Scene::new();
    scene.write("served/file", "secure");
    scene.shell(
        "key='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes'; openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=ca
         openssl req -x509 $key -keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let script = "import functools, http.server as h, ssl
server = h.HTTPServer(('127.0.0.1', 0), functools.partial(h.SimpleHTTPRequestHandler, directory='served'))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain('cert.pem', 'key.pem')
server.socket = context.wrap_socket(server.socket, server_side=True); server.timeout = 60
print(server.server_port, flush=True); server.handle_request(); server.handle_request()";
    let mut server =
        scene.command("python3", &["-c", script]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    scene.spec(
        &format!("Source: https://127.0.0.1:{port}/file"),
        "%install\ncp %{SOURCE0} %{buildroot}/data\n%files\n/data",
    );
    scene.build(&[]).ends(1, &["certificate", "SSL_CERT_FILE"]);
    Ran::of(scene.command(HOIST, &["build", "demo.spec"]).env("SSL_CERT_FILE", "ca.pem")).ok();
    server.wait().unwrap();
    assert_eq!(packaged(&scene), "secure");
}
