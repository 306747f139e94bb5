//! Small libraries that look like NVIDIA's to anything that does not run their GPU code.

use crate::support::Scene;

/// C for one container in `section`. A target is `90a` for SASS, or `90/8.5` for PTX of that version.
pub fn container(section: &str, targets: &str) -> String {
    let entry = |target: &str| {
        let (target, isa) =
            target.split_once('/').map_or((target, None), |(target, isa)| (target, isa.split_once('.')));
        let (kind, (major, minor)) = (if isa.is_some() { 1 } else { 2 }, isa.unwrap_or(("1", "7")));
        let suffix =
            [('a', 0x10_0000), ('f', 0x20_0000)].iter().find(|row| target.ends_with(row.0)).map_or(0, |row| row.1);
        let sm = target.trim_end_matches(['a', 'f']);
        format!(
            ".short {kind}, 0x101; .long 64; .quad 8, 0; .short {minor}, {major}; .long {sm}; .quad 0, {}, 0, 0, 0;",
            suffix | 0x11
        )
    };
    let (entries, size) = (String::from_iter(targets.split(' ').map(entry)), targets.split(' ').count() * 72);
    format!(
        "__asm__(\".pushsection {section}, \\\"a\\\"; .balign 8; .long 0xba55ed50; .short 1, 16; .quad {size}; {entries} .popsection\");\n"
    )
}

pub fn kernels(targets: &str) -> String {
    container(".nv_fatbin", targets)
}

/// C that has these strings in its data.
pub fn strings(words: &[&str]) -> String {
    format!("__attribute__((used)) static const char *const words[] = {{\"{}\"}};\n", words.join("\", \""))
}

impl Scene {
    /// Compiles a library whose soname is its file's name. `options` are shell words for the linker.
    #[track_caller]
    pub fn library(&self, path: &str, source: &str, options: &str) {
        self.write("fixture.c", source);
        self.shell(&format!(
            "mkdir -p \"$(dirname '{path}')\"; gcc -w -shared -fPIC fixture.c -o '{path}' -Wl,-soname,\"$(basename '{path}')\" -Wl,--no-as-needed {options}"
        ));
    }

    /// Packs the directory `tree` as the wheel of this name and version, and gives its path.
    pub fn wheel(&self, tree: &str, name: &str, version: &str, metadata: &str) -> String {
        let release = format!("{}-{version}", name.replace('-', "_"));
        let info = format!("{tree}/{release}.dist-info");
        self.write(
            &format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}"),
        );
        self.write(&format!("{info}/WHEEL"), "Wheel-Version: 1.0\nTag: py3-none-manylinux2014_x86_64\n");
        let file = format!("{release}-py3-none-manylinux2014_x86_64.whl");
        self.shell(&format!("cd {tree}; find * -type f -printf '%p,,\\n' >../record; mv ../record {release}.dist-info/RECORD; zip -qr ../{file} ."));
        file
    }

    /// The worst verdict of a check, with the rule that gives it. Also holds the exit status to the verdict.
    #[track_caller]
    pub fn verdict(&self, arguments: &str) -> String {
        let ran = self.line(&format!("check --json {arguments}"));
        let report = ran.json();
        let cells: Vec<_> =
            report["packages"].as_array().unwrap().iter().flat_map(|row| row["results"].as_array().unwrap()).collect();
        let worst =
            ["fails", "unknown", "jit"].iter().find_map(|status| cells.iter().find(|cell| cell["status"] == *status));
        assert!(!cells.is_empty());
        ran.ends(worst.is_some_and(|cell| cell["status"] == "fails").into(), &[]);
        let word = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        worst
            .map_or("native".into(), |cell| format!("{} {}", word(&cell["status"]), word(&cell["findings"][0]["rule"])))
    }
}

impl Scene {
    /// A wheel like NVIDIA's, whose `demo_cuda()` gives its CUDA major.
    pub fn demo_wheel(&self, major: u32, version: &str) -> String {
        let top = format!("wheel{major}-{version}");
        let source = kernels("90") + &format!("int demo_cuda(void) {{ return {major} + getpid() * 0; }}");
        self.library(&format!("{top}/nvidia/demo/lib/libdemo.so.1"), &source, "-s -Wl,-z,now,-z,relro");
        self.write(&format!("{top}/nvidia/demo/include/demo.h"), "int demo_cuda(void);\n");
        self.write(&format!("{top}/nvidia/demo/__init__.py"), "");
        self.write(&format!("{top}/nvidia_demo_cu{major}-{version}.dist-info/License.txt"), "Terms\n");
        self.shell(&format!("gcc -w -c fixture.c; ar rc {top}/nvidia/demo/lib/libdemo_static.a fixture.o"));
        self.write(
            "use.c",
            "#include <stdio.h>\n#include <demo.h>\nint main(void) { printf(\"%d\\n\", demo_cuda()); }\n",
        );
        let about = "Summary: A [demo] of $text \"quoted\" ]===]\nLicense: NVIDIA Proprietary Software\nHome-page: https://example.org\n";
        self.wheel(&top, &format!("nvidia-demo-cu{major}"), version, about)
    }
}
