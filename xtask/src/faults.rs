//! A client of the fault server. `tests/services/README.md` describes its scripts.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::tools::root;

pub struct Faults {
    pub url: String,
    server: Child,
}

impl Faults {
    pub fn start() -> Result<Self> {
        let mut node = Command::new("node");
        node.arg(root().join("tests/services/faults.mjs")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = node.spawn().context("Node is needed")?;
        let mut url = String::new();
        BufReader::new(server.stdout.take().context("stdout is piped")?).read_line(&mut url)?;
        ensure!(!url.is_empty(), "the fault server did not start");
        Ok(Self { url: url.trim().into(), server })
    }

    /// The script's URL, and that of its log.
    pub fn script(&self, script: &Value) -> Result<(String, String)> {
        let answer = send(minreq::post(format!("{}/scripts", self.url)).with_body(script.to_string()))?;
        let field = |name: &str| answer[name].as_str().map(String::from).context("the script was refused");
        Ok((field("url")?, field("log")?))
    }

    pub fn log(url: &str) -> Result<Value> {
        send(minreq::get(url))
    }
}

fn send(request: minreq::Request) -> Result<Value> {
    Ok(serde_json::from_str(request.send()?.as_str()?)?)
}

impl Drop for Faults {
    /// Waiting closes the server's input, which ends it.
    fn drop(&mut self) {
        let _ = self.server.wait();
    }
}
