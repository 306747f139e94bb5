//! Holds `hoist inspect` to cuobjdump.

use std::collections::BTreeMap;

use super::{Scene, tools};

pub fn newest() -> String {
    format!("{}/cuda/nvidia/cu13/bin/cuobjdump", tools())
}

/// Compares the entries of each form and target, less those that lie where cuobjdump does not look.
#[track_caller]
pub fn assert_same_listing(scene: &Scene, cuobjdump: &str, file: &str) {
    let (mut theirs, mut form) = (BTreeMap::<String, u64>::new(), "");
    for line in scene.run(cuobjdump, &["-all", file]).ok().stdout.lines() {
        let forms = [("Fatbin ptx", "ptx"), ("Fatbin nvvm", "lto"), ("Fatbin", "sass")];
        form = forms.iter().find(|row| line.starts_with(row.0)).map_or(form, |row| row.1);
        if let Some(target) = line.trim().strip_prefix("arch = sm_") {
            *theirs.entry(format!("{form} {target}")).or_default() += 1;
        }
    }
    let gpu = scene.hoist(&["inspect", "--json", file]).ok().json()["files"][0]["gpu"].take();
    let mut ours = BTreeMap::new();
    for form in ["sass", "ptx", "lto"] {
        for (target, count) in gpu[form].as_object().unwrap() {
            let listed = count.as_u64().unwrap() - gpu["embedded"][form][target].as_u64().unwrap_or(0);
            ours.extend((listed > 0).then(|| (format!("{form} {target}"), listed)));
        }
    }
    assert!(!theirs.is_empty() && gpu["unknown"].is_null(), "{file}: {gpu}");
    assert_eq!(ours, theirs, "{file}");
}
