//! Bodies that do not say that they are event streams.

use ritenta::Kind;
use ritenta::stream::{Head, Scanner};

use crate::reader::{Read, read_with};

const JSON: &str = "application/json";
const OLLAMA: &str = "{\"model\":\"demo\",\"created_at\":\"now\",\"response\":\"Hi\",\"done\":false}\n";

fn scanner(content_type: &str) -> Scanner {
    Scanner::new(Head { content_type, has_length: false, is_encoded: false }, true)
}

fn read(scanner: Scanner, body: &str) -> Read {
    let whole = read_with(scanner, [body.as_bytes()]);
    assert_eq!(read_with(scanner, body.as_bytes().chunks(1)), whole, "{body:.99}");
    whole
}

#[test]
fn a_stream_is_known_by_its_first_bytes_and_a_plain_body_is_held_until_it_is_whole() {
    for (content_type, start, is_stream) in [
        ("", "data: hello\n\n", true),
        ("text/plain", ": hello\n\nevent: a\ndata: 1\n\n", true),
        ("", "{\"row\":1}\n", true),
        ("application/x-ndjson", "[1]\n", true),
        (JSON, OLLAMA, true),
        (JSON, "{\"row\":1}\n{", true),
        ("application/vnd.amazon.eventstream", "\0", true),
        (JSON, "\n \n{\"row\":1}\n", false),
        (JSON, "{\n\"row\":1\n}\n", false),
        ("text/csv", "data: 1\n\n", false),
        ("text/plain", "hello\n\n", false),
    ] {
        let mut scanner = scanner(content_type);
        scanner.feed(start.as_bytes());
        assert_eq!((scanner.is_stream(), scanner.is_committed()), (is_stream, is_stream), "{start}");
    }
}

#[test]
fn a_body_that_is_only_an_error_has_failed() {
    let chunk =
        format!(r#"{{"candidates":[{{"content":{{"parts":[{{"text":"{}"}}]}}}}]}}"#, "x".repeat(30_000));
    let error = r#"{"error": {"code": 429}}"#;
    for body in [error.into(), format!("\n{error}\n"), format!("[{error}]"), format!("[{chunk},\n{error}]")] {
        assert_eq!(read(scanner(JSON), &body), Read { passed: None, failure: Some(Kind::Throttled) });
    }
}

#[test]
fn a_body_that_holds_more_than_an_error_is_passed_on() {
    for body in [
        "",
        r#"{"error": null}"#,
        r#"{"error": false, "message": "Saved."}"#,
        r#"{"id": 7, "status": "failed", "error": {"code": 429}}"#,
        r#"{"status": "failed", "error": "The disk is full."}"#,
        r#"[{"row": 1}, {"error": {"code": 429}}]"#,
        r#"{"cut": "#,
    ] {
        assert_eq!(read(scanner(JSON), body), Read { passed: Some(body.len()), failure: None });
    }
}

#[test]
fn compressed_json_that_ends_too_soon_has_failed() {
    let compressed = Scanner::new(Head { content_type: JSON, has_length: true, is_encoded: true }, true);
    assert_eq!(read(compressed, r#"{"rows": [{"a": 1}"#).failure, Some(Kind::Unknown));
    assert_eq!(read(compressed, r#"{"rows": [{"a": 1}]}"#).failure, None);
}

#[test]
fn ollamas_lines_must_end_with_done_unless_the_check_is_off() {
    let head = Head { content_type: "application/x-ndjson", has_length: false, is_encoded: false };
    let so_far = |failure| Read { passed: Some(OLLAMA.len()), failure };
    assert_eq!(read(Scanner::new(head, true), OLLAMA), so_far(Some(Kind::Unknown)));
    assert_eq!(read(Scanner::new(head, false), OLLAMA), so_far(None));
    let broken = format!("{OLLAMA}{{\"error\":\"The model fell over.\"}}\n");
    assert_eq!(
        read(Scanner::new(head, false), &broken),
        Read { passed: Some(broken.len()), failure: Some(Kind::Unknown) }
    );
    assert_eq!(
        read(Scanner::new(head, true), &(OLLAMA.to_owned() + &OLLAMA.replace("false", "true"))).failure,
        None
    );
}
