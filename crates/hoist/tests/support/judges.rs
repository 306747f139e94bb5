//! The package managers, linters and module systems that judge what hoist writes.

use super::{Ran, Scene, tools};

/// What the system under a scratch root is taken to have.
const BASE_DEBS: [(&str, &str); 6] =
    [("libc6", "2.36"), ("libstdc++6", "12"), ("libgcc-s1", "12"), ("zlib1g", "1"), ("python3", "3.11"), ("perl", "5")];

/// What rpmlint says of files that hoist must not change. docs/formats.md lists the same.
const ABOUT_VENDORS_FILES: &[&str] = &["missing-hash-section", "static-library-without-debuginfo"];

impl Scene {
    /// Has apt install from the repository that the file `sources` describes. Scripts run outside `root`.
    pub fn apt_install(&self, root: &str, sources: &str, packages: &str) -> Ran {
        let status = |(name, version)| {
            format!(
                "Package: {name}\nStatus: install ok installed\nVersion: {version}\nArchitecture: amd64\nMaintainer: m\nDescription: d\n\n"
            )
        };
        let top = self.at(root);
        if !self.path(root).exists() {
            self.write(&format!("{root}/var/lib/dpkg/status"), BASE_DEBS.map(status).concat());
        }
        let options = format!("\"--root={top}\"; \"--force-script-chrootless\"; \"--log=/dev/null\";");
        self.write(
            &format!("{root}/apt.conf"),
            format!("Dir \"{top}\"; APT::Sandbox::User root; DPkg::Options {{ {options} }};\n"),
        );
        let script = format!(
            "export APT_CONFIG={top}/apt.conf PATH=$PATH:/sbin
             mkdir -p {root}/{{etc/apt/{{sources.list,apt.conf,preferences}}.d,var/{{lib/apt/lists,cache/apt/archives,log/apt,lib/dpkg/info}}}}
             cp {sources} {root}/etc/apt/sources.list.d/site.sources
             unshare -r apt-get -qq --error-on=any update && unshare -r apt-get -qqy install {packages}"
        );
        self.run("bash", &["-ec", &script])
    }

    /// Has dnf install from the repository `dist`, over a stand-in for the host's C and C++ libraries.
    #[track_caller]
    pub fn dnf_install(&self, root: &str, packages: &str) {
        self.shell(&format!(
            "if [[ ! -e base ]]; then
               for name in c.so.6 m.so.6 dl.so.2 rt.so.1 pthread.so.0 util.so.1 stdc++.so.6 gcc_s.so.1 z.so.1; do gcc -print-file-name=lib$name; done >libraries
               echo /lib64/ld-linux-x86-64.so.2 >>libraries
               {{ printf '%s\\n' 'Name: base' 'Version: 1' 'Release: 1' 'Summary: s' 'License: x' 'Provides: rtld(GNU_HASH) python3 /bin/sh /usr/bin/python3'
                  /usr/lib/rpm/elfdeps -P <libraries | sed 's/^/Provides: /'; printf '%%description\\nd\\n%%files\\n'; }} >base.spec
               $HOIST build -q base.spec -o base
             fi
             mkdir -p repos; for name in base dist; do $HOIST repo -q $name >repos/$name.repo; done
             unshare -r dnf -qy --installroot $PWD/{root} --releasever 9 --setopt=reposdir=$PWD/repos --refresh install {packages}"
        ));
    }

    /// Runs a script after `module use` of a tree, under Lmod and under Environment Modules. Both must print the same.
    #[track_caller]
    pub fn with_modules(&self, tree: &str, script: &str) -> String {
        let [lmod, tcl] =
            [format!("{}/lmod/lmod/init/bash", tools()), "/usr/share/modules/init/bash".into()].map(|start| {
                let script = format!(
                    "source {start}; module use \"$PWD\"/{}/modulefiles; set -e\n{script}",
                    hoist_model::paths::shell_quote(tree)
                );
                self.run("bash", &["-c", &script]).ok().stdout
            });
        assert_eq!(lmod, tcl);
        lmod
    }

    /// Runs a script beside a real Slurm, and gives what it prints.
    #[track_caller]
    pub fn with_slurm(&self, script: &str) -> String {
        self.run(super::project("tests/with-slurm"), &["bash", "-ec", script]).ok().stdout
    }

    /// The errors that lintian and rpmlint find among the packages in `directory`. Signing is the user's choice.
    #[track_caller]
    pub fn lint_errors(&self, directory: &str) -> Vec<String> {
        let script = format!("shopt -s nullglob; debs=({directory}/*.deb) rpms=({directory}/*.rpm)
             [[ -z $debs ]] || lintian --allow-root --tag-display-limit 0 \"${{debs[@]}}\"; [[ -z $rpms ]] || rpmlint \"${{rpms[@]}}\"");
        let ran = self.run("bash", &["-c", &script]);
        assert!(!ran.stderr.contains("Traceback") && !ran.stderr.contains("Skipping"), "{}", ran.stderr);
        let is_excused = |line: &str| ["no-signature"].iter().chain(ABOUT_VENDORS_FILES).any(|tag| line.contains(tag));
        let is_error = |line: &&str| (line.starts_with("E: ") || line.contains(": E: ")) && !is_excused(line);
        ran.stdout.lines().filter(is_error).map(String::from).collect()
    }
}
