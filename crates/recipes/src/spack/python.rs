//! Runs hoist's `spack` module in the host's Python, and answers what that asks about versions and specs.

use std::io::BufRead;
use std::path::{Path, PathBuf};

use hoist_engine::prefix::Building;
use hoist_engine::sandbox::{Job, Messages, Sandbox, Wanted};
use hoist_model::{Error, Location, Result, failed};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::spec::Spec;
use super::version::{Version, Versions};
use super::{Graph, url};

macro_rules! modules {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../data/spack/spack/", $name, ".py")))),*] };
}

pub const MODULES: &[(&str, &str)] = modules![
    "__init__",
    "__main__",
    "_build",
    "_commands",
    "_directives",
    "_files",
    "_packages",
    "_releases",
    "_specs",
    "package"
];

#[derive(Clone, Deserialize)]
pub struct Failure {
    message: String,
    pub file: PathBuf,
    line: usize,
}

impl From<Failure> for Error {
    fn from(Failure { message, file, line }: Failure) -> Self {
        let error = failed!("{message}");
        if line == 0 { error } else { error.at(&Location { file: file.into(), line }) }
    }
}

pub struct Call<'a> {
    pub sandbox: &'a Sandbox,
    pub graph: &'a Graph,
    pub building: Option<&'a Building>,
    pub messages: Messages,
}

impl Call<'_> {
    pub fn run<T: DeserializeOwned>(self, roots: &[PathBuf], mut request: Value) -> Result<T> {
        let (sandbox, own) = (self.sandbox, self.sandbox.build_directory().join(".hoist"));
        sandbox.create_directory(&own.join("spack"))?;
        let host = sandbox.resolve(&own, Wanted::Write)?;
        MODULES.iter().try_for_each(|(name, text)| fs_err::write(host.join(format!("spack/{name}.py")), text))?;
        roots.iter().for_each(|root| sandbox.share(root, false));
        request["roots"] = json!(Vec::from_iter(roots.iter().filter_map(|root| root.parent())));
        (request["cpu"], request["graph"]) = (json!(self.graph.cpu), json!(self.graph));
        request["hoist"] = json!(sandbox.own_program()?);
        fs_err::write(host.join("request.json"), request.to_string())?;

        let path = own.join("request.json").display().to_string();
        // The shell tells a watcher which processes to end.
        let start =
            format!("echo $$ >../.group; exec python3 -BEs -m spack {}", hoist_model::paths::shell_quote(&path));
        let command = ["sh", "-c", &start];
        let command = self.building.map_or(command.map(String::from).to_vec(), |building| building.command(&command));
        let finished = sandbox.run(&Job {
            directory: Some(own),
            messages: self.messages,
            captures_stdout: true,
            ..Job::new(command)
        })?;
        let end = finished.end();
        let error = match serde_json::from_slice::<Result<T, Failure>>(&finished.stdout) {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(failure)) => failure.into(),
            Err(error) if finished.status == 0 => failed!("a recipe declares what hoist cannot read: {error}"),
            Err(_) => failed!("python3 ended with status {}", finished.status)
                .help("Spack's recipes need Python 3.7 or later as python3"),
        };
        let error = if end.is_empty() { error } else { error.note(format!("its log ends:\n{end}")) };
        Err(sandbox.policy().explain(error, &end, "install under the prefix"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Question {
    Order(String, ()),
    Within(String, String),
    Satisfies(usize, String),
    Contains(usize, String),
    Find(usize, String),
    Url(String, String, Vec<String>),
}

/// One line of JSON for each that it reads.
pub fn answer_questions(request: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Request {
        graph: Graph,
    }
    let Request { graph } = serde_json::from_slice(&fs_err::read(request)?).map_err(|error| failed!("{error}"))?;
    let answer = |line: &str| {
        Ok::<_, Error>(match serde_json::from_str(line).map_err(|error| failed!("{error}"))? {
            Question::Order(text, ()) if text.is_empty() => json!([[], [3]]),
            Question::Order(text, ()) => json!(Version::new(&text)?.order()),
            Question::Within(text, range) => json!(Versions::new(&range)?.contains(&Version::new(&text)?)),
            Question::Satisfies(node, text) => json!(graph.satisfies(node, &Spec::new(&text)?)),
            Question::Contains(node, text) => json!(graph.contains(node, &Spec::new(&text)?)),
            Question::Find(node, name) => json!(graph.find(node, &name)),
            Question::Url(model, version, known) => json!(url::with_version(&model, &version, &known)?),
        })
    };
    for line in std::io::stdin().lock().lines() {
        println!("{}", json!(answer(&line?).map_err(|error| error.message.clone())));
    }
    Ok(())
}
