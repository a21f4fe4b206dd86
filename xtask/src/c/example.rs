//! Runs `examples/c/multi.c` against the fault server.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use super::program_with;
use crate::faults::Faults;
use crate::tools::debian;

pub fn multi(sh: &Shell) -> Result<()> {
    debian(sh, &["libcurl4-openssl-dev"])?;
    let (example, faults) = (program_with(sh, "examples/c/multi.c", &["-lcurl"])?, Faults::start()?);
    let (whole, failing) = (
        json!({"stream": "gemini"}),
        |how, after| json!({"stream": "gemini", "fail": how, "after": after, "bytewise": true}),
    );
    let (first, second) = ("gemini-flash-latest", "gemini-flash-lite-latest");
    // The replies, the models that must be asked, and how many of the answer's two pieces must be printed.
    let cases = [
        (json!([whole]), &[first][..], 2),
        (json!([failing("error", 0), whole]), &[first, second], 2),
        (json!([failing("cut", 0), failing("end", 0), whole]), &[first, second, first], 2),
        (json!([failing("stall", 0), whole]), &[first, second], 2),
        (json!([{"gemini": "daily"}, whole]), &[first, second], 2),
        (json!([{"gemini": "bad-key"}]), &[first, second], 0),
        (json!([failing("error", 1), whole]), &[first], 1),
        (json!([failing("cut", 1), whole]), &[first], 1),
    ];
    for (replies, models, pieces) in &cases {
        let (url, log) = faults.script(&json!({ "replies": replies }))?;
        let call = cmd!(sh, "{example}").env("GEMINI_BASE_URL", url).env("GEMINI_API_KEY", "stand-in");
        let output = call.env("no_proxy", "*").ignore_status().output()?;
        let printed = String::from_utf8(output.stdout)?;
        let log = Faults::log(&log)?;
        let model = |request: &Value| {
            Some(request["path"].as_str()?.split_once("models/")?.1.split_once(':')?.0.to_owned())
        };
        let asked: Vec<String> = log["requests"].as_array().into_iter().flatten().filter_map(model).collect();
        ensure!(asked == *models, "for {replies} it asked {asked:?}");
        // An error that follows the first content is passed on, and one before it is not.
        let has_late_error = replies[0] == failing("error", 1);
        let counts = ["Hello", " world", "error"].map(|text| printed.matches(text).count());
        ensure!(
            counts == [(*pieces > 0).into(), usize::from(*pieces > 1), has_late_error.into()],
            "for {replies} it printed {printed}"
        );
        ensure!(
            output.status.code() == Some((*pieces < 2).into()),
            "for {replies} it ended with {}",
            output.status
        );
    }
    println!("{} passed, 0 failed", cases.len());
    Ok(())
}
