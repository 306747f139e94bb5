//! A CycloneDX 1.6 bill of materials.

use hoist_model::Origin;
use serde_json::{Value, json};

/// Something that a build wrote.
pub struct Component {
    pub name: String,
    pub version: String,
    pub arch: String,
    pub license: String,
    /// `rpm`, `deb`, or another of `--to`.
    pub format: &'static str,
    pub file: String,
    /// Of the output, where that is one file.
    pub sha256: Option<String>,
    pub sources: Vec<Origin>,
}

fn hashes(sha256: &Option<String>) -> Value {
    sha256.iter().map(|hex| json!({"alg": "SHA-256", "content": hex})).collect()
}

fn reference(source: &Origin) -> String {
    format!("source:{}@{}", source.file, source.sha256.as_deref().unwrap_or_default())
}

/// It has no time and no serial number, so that equal builds give equal bytes.
pub fn document(outputs: &[Component]) -> Value {
    let escape = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let own_reference = |output: &Component| format!("{}:{}:{}", output.format, output.arch, output.file);
    let made = outputs.iter().map(|output| {
        let kind = if ["rpm", "deb"].contains(&output.format) { format!("{}/hoist", output.format) } else { "generic".into() };
        json!({
            "type": if ["oci", "squashfs"].contains(&output.format) { "container" } else { "library" },
            "bom-ref": own_reference(output),
            "name": output.name,
            "version": output.version,
            "purl": format!("pkg:{kind}/{}@{}?arch={}", escape(&output.name), escape(&output.version), escape(&output.arch)),
            "licenses": Vec::from_iter((!output.license.is_empty()).then(|| json!({"license": {"name": output.license}}))),
            "hashes": hashes(&output.sha256),
            "properties": [{"name": "hoist:file", "value": output.file}],
        })
    });
    let sources = std::collections::BTreeMap::from_iter(
        outputs.iter().flat_map(|output| &output.sources).map(|source| (reference(source), source)),
    );
    let used = sources.iter().map(|(reference, source)| {
        let places: Value = source.url.iter().map(|url| json!({"type": "distribution", "url": url})).collect();
        json!({"type": "file", "bom-ref": reference, "name": source.file, "hashes": hashes(&source.sha256), "externalReferences": places})
    });
    let made_from = |output: &Component| json!({"ref": own_reference(output), "dependsOn": std::collections::BTreeSet::from_iter(output.sources.iter().map(reference))});
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"tools": {"components": [{"type": "application", "name": "hoist", "version": env!("CARGO_PKG_VERSION")}]}},
        "components": made.chain(used).collect::<Value>(),
        "dependencies": outputs.iter().map(made_from).collect::<Value>(),
    })
}
