//! Asks Gemini for a greeting, through its rate limits and overloads: `GEMINI_API_KEY=... cargo run`.

use std::env;

use ritenta_tokio::{Policy, RetryMiddleware};

const PROMPT: &str = r#"{"contents": [{"parts": [{"text": "Say hello."}]}]}"#;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().without_time().init();
    let key = env::var("GEMINI_API_KEY").map_err(|_| "set GEMINI_API_KEY")?;
    let base = env::var("GEMINI_BASE_URL").unwrap_or("https://generativelanguage.googleapis.com".into());

    let policy = Policy::from_json(r#"{"initialDelay": "2s", "jitter": "+30%", "deadline": "55s"}"#)?;
    let client = RetryMiddleware::new(policy).idempotent(true).client(reqwest::Client::builder())?;
    let request = client.post(format!("{base}/v1beta/models/gemini-flash-latest:generateContent"));
    let request = request.header("x-goog-api-key", key).header("content-type", "application/json");
    println!("{}", request.body(PROMPT).send().await?.error_for_status()?.text().await?);
    Ok(())
}
