//! The Gemini call from each language, against the stand-in or the real API.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xshell::Shell;

use crate::faults::Faults;
use crate::{c, npm, python, rust, tools};

type Demo = fn(&Shell, &[String]) -> Result<()>;

const LANGUAGES: [(&str, Demo); 4] =
    [("Next.js", npm::demo), ("Python", python::demo), ("Rust", rust::demo), ("C", c::demo)];

pub fn run(sh: &Shell) -> Result<()> {
    if sh.var("GEMINI_API_KEY").is_ok_and(|key| !key.is_empty()) {
        return LANGUAGES.iter().try_for_each(|(language, demo)| {
            println!("\n==> {language}, against the Gemini API");
            demo(&tools::shell()?, &[])
        });
    }
    against_the_stand_in(sh)
}

pub fn against_the_stand_in(_: &Shell) -> Result<()> {
    // The wait is longer than the examples' own first backoff, so only obeying the server is late enough.
    let scenes = [
        (
            "a rate limit, then an overload",
            json!([{"gemini": "minute", "waitMs": 3500}, {"gemini": "overloaded"}, {"gemini": "ok"}]),
            &[429, 503, 200][..],
        ),
        ("a spent daily quota", json!([{"gemini": "daily"}]), &[429]),
        ("a bad key", json!([{"gemini": "bad-key"}]), &[400]),
    ];
    let faults = Faults::start()?;
    for (language, demo) in LANGUAGES {
        println!(
            "\n==> {language}, against the stand-in: {}",
            scenes.each_ref().map(|(title, ..)| *title).join("; ")
        );
        let scripts = scenes.iter().map(|(_, replies, _)| faults.script(&json!({ "replies": replies })));
        let (urls, logs): (Vec<String>, Vec<String>) = scripts.collect::<Result<_>>()?;
        demo(&tools::shell()?, &urls)?;
        for ((title, _, expected), log) in scenes.iter().zip(logs) {
            let log = Faults::log(&log)?;
            let requests = log["requests"].as_array().into_iter().flatten();
            let statuses: Value = requests.map(|request| request["status"].clone()).collect();
            println!(
                "For {title}, the stand-in answered {statuses}. Requests that came early: {}.",
                log["early"]
            );
            ensure!(
                statuses == json!(expected) && log["early"] == 0,
                "{language} should have met {expected:?}, none early"
            );
        }
    }
    Ok(())
}
