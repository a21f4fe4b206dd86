//! The events of the `tracing` feature.

use std::io::{self, Read};

use ritenta_tokio::{Policy, retry};

#[tokio::test(start_paused = true)]
async fn retries_and_stops_are_logged_without_the_text_of_the_error() {
    let (mut reader, writer) = io::pipe().unwrap();
    let logger = tracing_subscriber::fmt().without_time().with_writer(std::sync::Mutex::new(writer));
    let logging = tracing::subscriber::set_default(logger.finish());
    let policy = Policy::from_json(r#"{"delays": ["2s"]}"#).unwrap();
    retry(&policy, |_| async { Err::<(), _>("key=secret") }).name("ask").await.unwrap_err();
    retry(&policy, |_| async { io::Result::Ok(()) }).await.unwrap();
    drop(logging);

    let mut log = String::new();
    reader.read_to_string(&mut log).unwrap();
    let expected = [
        r#"INFO ritenta: retrying name="ask" attempt=1 kind="unknown" wait_ms=2000.0 wait_source="backoff""#,
        r#"WARN ritenta: gave up name="ask" attempt=2 kind="unknown" reason="attempts""#,
    ];
    assert_eq!(log.lines().map(str::trim).collect::<Vec<_>>(), expected);
}
