//! Writes the vectors as C data, so that the tests need neither files nor a JSON library on any platform.

use anyhow::Result;
use serde_json::Value;
use xshell::Shell;

use crate::tools::root;

const FILES: [&str; 8] =
    ["schedules", "runs", "bounds", "bad-policies", "replies", "codes", "scenarios", "layers"];

/// Writes `vector_data.h`, and gives the compiler's flag for finding it. `bindings-c/tests/vector.h` defines the
/// struct that it is made of.
pub fn write(sh: &Shell) -> Result<String> {
    let mut lists = Vec::new();
    let mut files = serde_json::Map::new();
    for name in FILES {
        let text = sh.read_file(root().join(format!("tests/vectors/{name}.json")))?;
        files.insert(name.into(), serde_json::from_str(&text)?);
    }
    let all = initializer("", &files.into(), &mut lists);
    let text = format!("{}static const value vectors = {all};\n", lists.concat());
    let folder = root().join("target/c/generated");
    sh.write_file(folder.join("vector_data.h"), text)?;
    Ok(format!("-I{}", folder.display()))
}

/// The initializer of one value. The definitions of the arrays that it refers to are added to `lists`.
fn initializer(key: &str, value: &Value, lists: &mut Vec<String>) -> String {
    let children: Vec<String> = match value {
        Value::Array(items) => items.iter().map(|item| initializer("", item, lists)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| initializer(key, field, lists)).collect(),
        _ => Vec::new(),
    };
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ if key == "policy" => value.to_string(),
        _ => String::new(),
    };
    let items = if children.is_empty() { "NULL".into() } else { format!("list{}", lists.len()) };
    if !children.is_empty() {
        lists.push(format!("static const value {items}[] = {{{}}};\n", children.join(", ")));
    }
    format!("{{{}, {}, {}, {items}}}", literal(key), literal(&text), children.len())
}

/// Octal escapes have a fixed length, and so cannot run into the next character as hexadecimal ones do.
fn literal(text: &str) -> String {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && !b"\"\\?".contains(&byte);
    let escape = |byte: u8| if is_plain(byte) { char::from(byte).into() } else { format!("\\{byte:03o}") };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
