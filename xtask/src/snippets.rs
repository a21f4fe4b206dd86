//! The code blocks of the README and the docs.

use anyhow::{Result, ensure};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use xshell::{Shell, cmd};

/// Each block in this language, with its page.
pub fn blocks(sh: &Shell, language: &str) -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for page in cmd!(sh, "git ls-files README.md docs/*.md").read()?.lines() {
        let text = sh.read_file(page)?;
        let mut events = Parser::new(&text);
        while let Some(event) = events.next() {
            if matches!(&event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(tag))) if **tag == *language)
            {
                let code = events.by_ref().map_while(|event| {
                    if let Event::Text(code) = event { Some(code.to_string()) } else { None }
                });
                found.push((page.to_owned(), code.collect()));
            }
        }
    }
    ensure!(!found.is_empty(), "the docs have no {language} block");
    Ok(found)
}
