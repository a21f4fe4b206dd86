//! Each stream must be read alike wherever the network cuts it, and with each of the three kinds of line break.

use ritenta::Kind;

use crate::reader::{Read, read};

struct Format {
    preamble: &'static str,
    content: &'static str,
    overload: &'static str,
    end: &'static str,
}

const GEMINI_OVERLOAD: &str = "{\n  \"error\": {\n    \"code\": 503,\n    \"message\": \"The model is overloaded. }\",\n    \"status\": \"UNAVAILABLE\"\n  }\n}\n";

const FORMATS: [Format; 4] = [
    Format {
        preamble: "",
        content: r#"data: {"candidates":[{"content":{"parts":[{"text":"an \"error\" é"}],"role":"model"}}]}¶"#,
        overload: GEMINI_OVERLOAD,
        end: r#"data: {"candidates":[{"content":{"parts":[{"text":""}]},"finishReason":"STOP"}]}¶"#,
    },
    Format {
        preamble: r#": OPENROUTER PROCESSING¶data: {"choices":[{"index":0,"delta":{"role":"assistant","content":""}}]}¶"#,
        content: r#"data: {"choices":[{"index":0,"delta":{"content":"[DONE]"},"finish_reason":null}]}¶"#,
        overload: r#"data: {"error":{"message":"Sorry.","type":"server_error","code":null}}¶data: [DONE]¶"#,
        end: r#"data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}¶data: [DONE]¶"#,
    },
    Format {
        preamble: r#"data: {"type":"response.created","response":{"error":null}}¶data: {"type":"response.in_progress"}¶"#,
        content: r#"data: {"type":"response.output_text.delta","delta":"Hello"}¶"#,
        overload: r#"data: {"type":"response.failed","response":{"error":{"code":"server_error","message":"Sorry."}}}¶"#,
        end: r#"data: {"type":"response.completed","response":{"error":null}}¶"#,
    },
    Format {
        preamble: "event: message_start\ndata: {\"type\":\"message_start\"}¶event: ping\ndata: {\"type\":\"ping\"}¶",
        content: r#"data: {"type":"content_block_delta","delta":{"type":"text_delta","text":"Hello"}}¶"#,
        overload: "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\"}}¶",
        end: "event: message_stop\ndata: {\"type\":\"message_stop\"}¶",
    },
];

/// `¶` stands for the blank line that ends an event. Exactly `passed` must reach the consumer, and none of `rest`.
fn check(passed: Option<&str>, rest: &str) -> Option<Kind> {
    let reads = ["\n", "\r\n", "\r"].map(|line_break| {
        let wire = |text: &str| text.replace('¶', "\n\n").replace('\n', line_break);
        let stream = wire(passed.unwrap_or("")) + &wire(rest);
        let (bytes, whole) = (stream.as_bytes(), read([stream.as_bytes()]));
        assert_eq!(whole.passed, passed.map(|text| wire(text).len()), "{stream}");
        for size in [1, 2, 3, 7, 64] {
            assert_eq!(read(bytes.chunks(size)), whole, "in pieces of {size}: {stream}");
        }
        for cut in 0..bytes.len() {
            assert_eq!(read([&bytes[..cut], &bytes[cut..]]), whole, "cut at {cut}: {stream}");
        }
        whole.failure
    });
    assert!(reads.iter().all(|failure| *failure == reads[0]));
    reads[0]
}

fn is_transient(failure: Option<Kind>) -> bool {
    failure.is_some_and(Kind::is_transient)
}

#[test]
fn a_whole_stream_is_passed_on_whole() {
    for Format { preamble, content, end, .. } in FORMATS {
        assert_eq!(check(Some(&[preamble, content, content, end].concat()), ""), None);
        assert_eq!(check(Some(&[preamble, end].concat()), ""), None);
    }
}

#[test]
fn nothing_is_passed_on_of_a_stream_that_fails_before_its_content() {
    for Format { preamble, content, overload, .. } in FORMATS {
        assert!(is_transient(check(None, &[preamble, overload].concat())));
        assert_eq!(check(None, preamble), Some(Kind::Unknown));
        assert_eq!(check(None, &[preamble, &content[..30]].concat()), Some(Kind::Unknown));
    }
}

#[test]
fn a_failure_after_the_first_content_is_seen_and_every_byte_passes() {
    for Format { preamble, content, overload, .. } in FORMATS {
        let so_far = [preamble, content].concat();
        assert!(is_transient(check(Some(&(so_far.clone() + overload)), "")));
        assert_eq!(check(Some(&so_far), ""), Some(Kind::Unknown));
        assert_eq!(check(Some(&(so_far + &content[..30])), ""), Some(Kind::Unknown));
    }
}

#[test]
fn a_spent_quota_inside_a_stream_is_known_as_one() {
    let quota =
        r#"data: {"type":"error","error":{"type":"insufficient_quota","code":"insufficient_quota"}}¶"#;
    assert_eq!(check(None, &[FORMATS[2].preamble, quota].concat()), Some(Kind::Quota));
}

#[test]
fn geminis_bare_error_counts_whatever_follows_it() {
    for after in ["", "¶", "data: [DONE]¶", ": bye¶", "event: ping¶", GEMINI_OVERLOAD] {
        let rest = [GEMINI_OVERLOAD, after].concat();
        assert_eq!(check(None, &rest), Some(Kind::Refused));
        assert_eq!(check(Some(&[FORMATS[0].content, &rest].concat()), ""), Some(Kind::Refused));
    }
}

#[test]
fn an_event_that_is_named_error_counts_wherever_its_name_stands() {
    for event in ["event: error\ndata: busy¶", "id: 7\nevent:error\ndata: busy¶", "data: busy\nevent: error¶"]
    {
        assert!(is_transient(check(None, event)));
        assert!(is_transient(check(Some(&["data: hello¶", event].concat()), "")));
    }
}

#[test]
fn a_stream_of_an_unknown_format_is_content_and_may_end_anywhere() {
    assert_eq!(check(Some(": hello¶data: 1¶data: {\"price\": 2}¶data: 3"), ""), None);
}

#[test]
fn an_event_that_is_too_long_to_keep_still_opens_and_closes_its_stream() {
    let long = |kind: &str| {
        format!(
            "data: {{\"type\":\"{kind}\",\"response\":{{\"instructions\":\"{}\"}}}}\n\n",
            "x".repeat(40_000)
        )
    };
    let content = FORMATS[2].content.replace('¶', "\n\n");
    let whole = [long("response.created"), content, long("response.completed")].concat();
    for size in [7, 1_000, 16_384, usize::MAX] {
        assert_eq!(read(whole.as_bytes().chunks(size)), Read { passed: Some(whole.len()), failure: None });
        assert_eq!(read(long("response.created").as_bytes().chunks(size)).passed, None);
    }
}

#[test]
fn good_streams_that_end_in_their_own_way_are_passed_on_whole() {
    let chat = FORMATS[1].content;
    for stream in [
        &[chat, "data: [DONE]¶"].concat(),
        &[chat, r#"data: {"choices":[],"usage":{"total_tokens":5}}¶"#].concat(),
        &[FORMATS[2].preamble, FORMATS[2].content, r#"data: {"type":"response.done","response":{}}¶"#]
            .concat(),
        r#"data: {"event_type":"stream-start"}¶data: {"event_type":"text-generation","text":"Hi"}¶"#,
        r#"data: {"type":"start"}¶data: {"type":"start-step"}¶"#,
        r#"data: {"jsonrpc":"2.0","id":1,"error":{"code":-32601,"message":"No such tool."}}¶"#,
        r#"data: {"row":1}¶data: {"row":2,"error":{"message":"Empty."}}¶data: {"type":"error","message":"Row 3."}¶"#,
    ] {
        assert_eq!(check(Some(stream), ""), None);
    }
}

#[test]
fn a_stream_that_holds_no_answer_has_failed() {
    for stream in [
        "",
        "data: [DONE]¶",
        r#"data: {"error":"The model fell over."}¶"#,
        r#"data: {"choices":[{"index":0,"delta":{},"finish_reason":"network_error"}]}¶data: [DONE]¶"#,
        r#"data: {"event_type":"interaction.created","interaction":{}}¶data: {"event_type":"step.start","step":{"type":"model_output"}}¶"#,
        r#"data: {"event_type":"interaction.created","interaction":{}}¶data: {"event_type":"interaction.completed","interaction":{"status":"failed"}}¶"#,
    ] {
        assert_eq!(check(None, stream), Some(Kind::Unknown));
    }
}

#[test]
fn a_long_closing_event_counts_wherever_its_type_stands() {
    let start = [FORMATS[2].preamble, FORMATS[2].content].concat().replace('¶', "\n\n");
    let response = format!(r#"{{"output":[{{"type":"message","text":"{}"}}]}}"#, "x".repeat(40_000));
    for name in ["", "event: response.completed\n"] {
        let whole =
            format!("{start}{name}data: {{\"response\":{response},\"type\":\"response.completed\"}}\n\n");
        assert_eq!(read(whole.as_bytes().chunks(999)), Read { passed: Some(whole.len()), failure: None });
    }
}
