//! The documents of an OCI image layout: a directory of blobs that are named by their digests.

use std::path::{Path, PathBuf};

use hoist_model::{Codec, Result, bad_input, text};
use serde_json::{Value, json};

use crate::deb;
use crate::digest::Algorithm;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const REFERENCE: &str = "org.opencontainers.image.ref.name";
const MOST_INDEXES: usize = 8;

pub fn architecture(cpu: &str) -> &str {
    match if cpu == "noarch" { std::env::consts::ARCH } else { cpu } {
        "ppc64le" => "ppc64le",
        "i686" | "i386" => "386",
        cpu => deb::architecture(cpu),
    }
}

pub fn layer_type(codec: Codec) -> Result<&'static str> {
    match codec {
        Codec::None => Ok("application/vnd.oci.image.layer.v1.tar"),
        Codec::Gzip => Ok("application/vnd.oci.image.layer.v1.tar+gzip"),
        Codec::Zstd => Ok("application/vnd.oci.image.layer.v1.tar+zstd"),
        other => {
            Err(bad_input!("an OCI layer cannot be in {}", other.name()).help("use --compress with gzip, zstd or none"))
        }
    }
}

/// Under the layout's directory.
pub fn blob_path(descriptor: &Value) -> Result<PathBuf> {
    let hex = descriptor["digest"].as_str().and_then(|digest| digest.strip_prefix("sha256:"));
    let hex = hex.filter(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(Path::new("blobs/sha256")
        .join(hex.ok_or_else(|| bad_input!("the image names a blob without a SHA-256 digest"))?))
}

pub struct Image {
    /// Their descriptors, from the bottom up.
    pub layers: Vec<Value>,
    config: Value,
}

impl Image {
    pub fn empty(cpu: &str) -> Self {
        let config = json!({"architecture": architecture(cpu), "os": "linux", "config": {}, "rootfs": {"type": "layers", "diff_ids": []}, "history": []});
        Self { layers: Vec::new(), config }
    }

    /// Reads the image for `cpu` from a layout, which must hold just one unless `tag` is given.
    pub fn read(layout: &Path, tag: Option<&str>, cpu: &str) -> Result<Self> {
        let refuse = |problem: String| {
            bad_input!("the base image {} {problem}", layout.display())
                .help("make one with `skopeo copy SOURCE oci:DIR:TAG`, and pass DIR:TAG")
        };
        let document = |path: &Path| {
            let text = text::read(&layout.join(path))
                .map_err(|error| refuse(format!("is not an OCI layout: {}", error.message)))?;
            serde_json::from_str::<Value>(&text)
                .map_err(|error| refuse(format!("has a malformed {}: {error}", path.display())))
        };
        let (mut current, mut tag) = (document("index.json".as_ref())?, tag);
        for _ in 0..MOST_INDEXES {
            let Some(listed) = current["manifests"].as_array() else { break };
            let suits = |entry: &&Value| {
                tag.is_none_or(|tag| entry["annotations"][REFERENCE] == tag)
                    && entry["platform"]["architecture"].as_str().is_none_or(|its| its == architecture(cpu))
            };
            current = match Vec::from_iter(listed.iter().filter(suits))[..] {
                [one] => document(&blob_path(one)?)?,
                [] => {
                    return Err(refuse(format!(
                        "has no image{} for {cpu}",
                        tag.map(|tag| format!(" `{tag}`")).unwrap_or_default()
                    )));
                }
                _ => return Err(refuse("holds several images".into())),
            };
            tag = None;
        }
        let config = document(&blob_path(&current["config"])?)?;
        let layers = current["layers"]
            .as_array()
            .filter(|layers| config["rootfs"]["diff_ids"].as_array().is_some_and(|ids| ids.len() == layers.len()));
        let layers = layers
            .filter(|_| config["config"].is_object() || config["config"].is_null())
            .ok_or_else(|| refuse("is malformed".into()))?
            .clone();
        if config["architecture"] != architecture(cpu) && cpu != "noarch" {
            return Err(refuse(format!("is for {}, and the packages for {cpu}", config["architecture"])));
        }
        Ok(Self { layers, config })
    }

    pub fn add_layer(&mut self, descriptor: Value, plain_sha256: &str, made_of: &str) {
        self.layers.push(descriptor);
        self.config["rootfs"]["diff_ids"]
            .as_array_mut()
            .into_iter()
            .for_each(|ids| ids.push(format!("sha256:{plain_sha256}").into()));
        self.config["history"]
            .as_array_mut()
            .into_iter()
            .for_each(|steps| steps.push(json!({"created_by": format!("hoist: {made_of}")})));
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        let settings = self.config["config"]["Env"].as_array().into_iter().flatten();
        settings
            .filter_map(|setting| setting.as_str()?.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// The layout's files but for the layers.
    pub fn documents(
        mut self,
        environment: &[(String, String)],
        tag: &str,
        time: u64,
    ) -> Result<Vec<(PathBuf, String)>> {
        self.config["config"]["Env"] = environment.iter().map(|(name, value)| format!("{name}={value}")).collect();
        self.config["created"] = jiff::Timestamp::from_second(time as i64).unwrap_or_default().to_string().into();
        let mut files = vec![("oci-layout".into(), json!({"imageLayoutVersion": "1.0.0"}).to_string())];
        let mut add = |media_type: &str, document: &Value| {
            let text = document.to_string();
            let described = descriptor(media_type, &Algorithm::Sha256.of_bytes(text.as_bytes()), text.len() as u64);
            files.push((blob_path(&described)?, text));
            Ok::<_, hoist_model::Error>(described)
        };
        let config = add("application/vnd.oci.image.config.v1+json", &self.config)?;
        let mut manifest = add(
            MANIFEST,
            &json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": self.layers}),
        )?;
        manifest["platform"] = json!({"architecture": self.config["architecture"], "os": "linux"});
        manifest["annotations"] = json!({REFERENCE: tag});
        files.push(("index.json".into(), json!({"schemaVersion": 2, "manifests": [manifest]}).to_string()));
        Ok(files)
    }
}

pub fn descriptor(media_type: &str, sha256: &str, size: u64) -> Value {
    json!({"mediaType": media_type, "digest": format!("sha256:{sha256}"), "size": size})
}
