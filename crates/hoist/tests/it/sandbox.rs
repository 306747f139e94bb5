//! What a recipe's code can and cannot reach.

use crate::server::{Server, response};
use crate::support::{HOIST, Ran, Scene};

/// Runs its arguments where the kernel refuses `unshare` and, if `$NO_LANDLOCK` is set, Landlock, as containers do.
const RESTRICTED_HOST: &str = "#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_unshare, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, getenv(\"NO_LANDLOCK\") ? SYS_landlock_create_ruleset : SYS_unshare, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOSYS),
    };
    struct sock_fprog filter = { 5, code };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 99;
    return execv(argv[1], argv + 1);
}";

/// A spec that reports, from `%(...)`, Lua and a step, whatever it could reach.
fn prying(scene: &Scene, server: &Server) {
    scene.write("home/secret", "LEAK");
    let (home, port) = (scene.at("home"), server.url.rsplit(':').next().unwrap());
    let pry = format!(
        "cat {home}/secret ~/secret; echo $TOKEN; touch {home}/made /usr/made && echo LEAK; (: </dev/tcp/127.0.0.1/{port}) && echo LEAK; true"
    );
    let lua = format!(
        "local file = io.open('{home}/secret'); print(file and file:read('a'), os.getenv('TOKEN'), io.open('{home}/made', 'w') and 'LEAK')
         print(io.popen('cat {home}/secret'):read('a'), posix.dir('{home}') and 'LEAK', io.open('/proc/self/environ') and 'LEAK')
         os.execute('touch {home}/made'); os.remove('{home}/secret'); posix.mkdir('{home}/made')"
    );
    let description = format!(
        "%(exec 2>/dev/null; {pry}) %{{lua: {lua}}} %{{getenv:TOKEN}} %[%{{exists:{home}/secret}} ? \"LEAK\" : \"\"]"
    );
    scene.spec("", &format!("{description}\n%install\n( set +e; {pry} ) >%{{buildroot}}/report\necho ok >$TMPDIR/file >~/file >/dev/stderr\n%files\n/report"));
}

fn assert_nothing_leaked(scene: &Scene, server: &Server) {
    let found = scene.query("demo", "--qf=%{DESCRIPTION}") + &scene.shell("bsdtar -xOf dist/*.rpm");
    assert!(!found.contains("LEAK"), "{found}");
    assert_eq!(scene.files("home").iter().filter(|path| !path.contains(".rpmdb")).collect::<Vec<_>>(), ["home/secret"]);
    assert!(server.requests().is_empty() && !scene.path("home/made").exists());
}

#[test]
fn a_recipe_reaches_nothing_outside_its_directories() {
    let (scene, server) = (Scene::new(), Server::new(|_, _| response(200, "", b"")));
    prying(&scene, &server);
    scene.shell("TOKEN=LEAK $HOIST build demo.spec");
    assert_nothing_leaked(&scene, &server);
    // Root also runs it as an ordinary user.
    if rustix::process::geteuid().is_root() {
        scene.shell("rm -rf dist cache; cp $HOIST hoist; chown -R 4321:4321 .; TOKEN=LEAK setpriv --reuid 4321 --regid 4321 --clear-groups ./hoist build demo.spec");
        assert_nothing_leaked(&scene, &server);
    }
}

#[test]
fn landlock_confines_where_namespaces_are_off_and_without_both_hoist_stops() {
    let (scene, server) = (Scene::new(), Server::new(|_, _| response(200, "", b"")));
    scene.write("restricted.c", RESTRICTED_HOST);
    scene.shell("cc -o restricted restricted.c");
    let restricted = |variable: (&str, &str), options: &[&str]| {
        Ran::of(
            scene
                .command("./restricted", &[HOIST, "build", "demo.spec"])
                .args(options)
                .envs([variable, ("TOKEN", "LEAK")]),
        )
    };
    prying(&scene, &server);
    restricted(("A", ""), &[]).ends(0, &["Landlock"]);
    assert_nothing_leaked(&scene, &server);

    scene.spec("", "%install\necho $TOKEN >%{buildroot}/report\n%files\n/report");
    restricted(("NO_LANDLOCK", "1"), &[]).ends(1, &["--no-sandbox"]);
    restricted(("NO_LANDLOCK", "1"), &["--no-sandbox"]).ok();
    assert_eq!(scene.shell("bsdtar -xOf dist/*.rpm"), "LEAK\n");
    scene.shell("export NO_LANDLOCK=1; ./restricted $HOIST show demo.spec; HOIST_SANDBOX=off ./restricted $HOIST build demo.spec");
    scene.write("site.toml", "sandbox = false\n");
    restricted(("NO_LANDLOCK", "1"), &[]).ends(0, &["site.toml turns the sandbox off"]);
}

#[test]
fn the_network_paths_and_variables_can_be_let_in() {
    let (scene, server) = (Scene::new(), Server::new(|_, _| response(200, "", b"")));
    scene.write("apps/tool", "#!/bin/sh\necho tool $GREETING\n");
    let port = server.url.rsplit(':').next().unwrap();
    let apps = scene.at("apps");
    scene.spec("", &format!("%install\n: </dev/tcp/127.0.0.1/{port}\n{apps}/tool >%{{buildroot}}/report\nif touch {apps}/new; then exit 1; fi\n%files\n/report"));
    scene.build(&["--bind", "apps"]).ends(1, &["demo.spec:"]);
    scene.build(&["--network", "--bind", "apps", "--env", "GREETING=a b"]).ok();
    assert_eq!(scene.shell("bsdtar -xOf dist/*.rpm"), "tool a b\n");
}

#[test]
fn a_step_has_loopback_a_private_tmp_and_leaves_nothing_running() {
    let scene = Scene::new();
    let marker = format!("/tmp/hoist-marker-{}", std::process::id());
    let listens = "python3 -c \"import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())\"";
    scene.spec("", &format!("%install\ntouch {marker}; {listens}; test $(id -un) = builder\nsetsid bash -c 'exec -a {marker} sleep 600' &\n%files"));
    scene.build(&[]).ok();
    assert!(!std::path::Path::new(&marker).exists());
    assert_eq!(
        scene.shell(&format!("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -c '^{marker}$' || true")),
        "0\n"
    );
}

#[test]
fn a_build_can_run_inside_another_root() {
    let scene = Scene::new();
    // The root has just a shell and a few tools, and not all the libraries that hoist's helpers need.
    scene.shell(
        "mkdir -p root/etc root/usr/{bin,lib,lib64}; ln -s usr/{bin,lib,lib64} root; echo elsewhere >root/etc/os-release
         for tool in sh cp rm mkdir chmod; do cp -L /bin/$tool root/bin; cp -L --parents $(ldd /bin/$tool | grep -o '/[^ ]*') root; done
         mkdir demo-1; touch demo-1/file; tar -cf demo.tar demo-1",
    );
    scene.spec(
        "Source: demo.tar",
        "%prep\n%setup\n%install\ntest ! -e /usr/bin/gcc\ncp file /etc/os-release %{buildroot}\n%files\n/*",
    );
    scene.build(&["--root", "root"]).ok();
    assert_eq!(scene.shell("bsdtar -xOf dist/*.rpm ./os-release"), "elsewhere\n");
}
