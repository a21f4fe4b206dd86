//! The middleware over real sockets, against the fault server of tests/services.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use ritenta_tokio::{Error, Hedger, HttpError, Kind, Pacer, Policy, Reason, Report, RetryMiddleware, retry};
use serde_json::{Value, json};

struct Faults(Child, String);

impl Faults {
    fn start() -> Self {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/services/faults.mjs");
        let mut node =
            Command::new("node").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(node.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(node, url)
    }

    /// The URL that plays these replies, and the URL of its log.
    async fn script(&self, replies: Value) -> (String, String) {
        let body = json!({ "replies": replies }).to_string();
        let answer = read(plain().post(format!("{}/scripts", self.1)).body(body)).await;
        (answer["url"].as_str().unwrap().into(), answer["log"].as_str().unwrap().into())
    }

    async fn dead(&self) -> String {
        read(plain().post(format!("{}/dead", self.1))).await["url"].as_str().unwrap().into()
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

fn plain() -> reqwest::Client {
    builder().build().unwrap()
}

async fn read(request: reqwest::RequestBuilder) -> Value {
    serde_json::from_slice(&request.send().await.unwrap().bytes().await.unwrap()).unwrap()
}

async fn requests(log: &str) -> Vec<Value> {
    read(plain().get(log)).await["requests"].as_array().unwrap().clone()
}

fn policy() -> Policy {
    Policy::from_json(r#"{"maxAttempts": 3, "initialDelay": "1ms"}"#).unwrap()
}

fn client() -> ClientWithMiddleware {
    RetryMiddleware::new(policy()).client(builder()).unwrap()
}

fn report_of(sent: reqwest_middleware::Result<reqwest::Response>) -> Report {
    match sent {
        Ok(response) => response.extensions().get::<Report>().unwrap().clone(),
        Err(reqwest_middleware::Error::Middleware(error)) => {
            error.downcast_ref::<Error<reqwest_middleware::Error>>().unwrap().report().clone()
        }
        Err(error) => panic!("{error} has no report"),
    }
}

#[tokio::test]
async fn a_wait_in_the_body_is_obeyed_and_the_request_is_sent_again_whole() {
    let faults = Faults::start();
    let (url, log) = faults.script(json!([{"gemini": "minute", "waitMs": 300}, {"body": "hi"}])).await;
    assert_eq!(client().post(url).body("abc").send().await.unwrap().text().await.unwrap(), "hi");
    let sent: Vec<_> = requests(&log).await.iter().map(|each| json!([each["body"], each["early"]])).collect();
    assert_eq!(sent, [json!(["YWJj", false]), json!(["YWJj", false])]);
}

#[tokio::test]
async fn a_body_that_is_cut_off_is_fetched_again_only_if_that_is_safe() {
    let (faults, replies) = (Faults::start(), json!([{"fault": "cut", "size": 9999}, {"size": 9999}]));
    let (url, _) = faults.script(replies.clone()).await;
    assert_eq!(client().get(url).send().await.unwrap().bytes().await.unwrap().len(), 9999);
    let (url, log) = faults.script(replies).await;
    assert!(client().post(url).send().await.unwrap().bytes().await.is_err());
    assert_eq!(requests(&log).await.len(), 1);
}

#[tokio::test]
async fn a_closure_that_checks_its_response_does_not_come_back_early() {
    let (faults, policy) = (Faults::start(), policy());
    let (url, log) = faults.script(json!([{"status": 429, "headers": {"retry-after": "1"}}, {}, {"gemini": "minute", "waitMs": 300}, {}])).await;
    retry(&policy, |_| async { plain().get(&url).send().await?.error_for_status() }).await.unwrap();
    retry(&policy, |_| async { HttpError::check_response(plain().get(&url).send().await.unwrap()).await })
        .await
        .unwrap();
    assert_eq!(requests(&log).await.iter().map(|each| each["early"] == true).collect::<Vec<_>>(), [false; 4]);
}

#[tokio::test]
async fn the_last_reply_comes_back_whole_with_its_report() {
    let faults = Faults::start();
    let (url, _) = faults.script(json!([{"gemini": "daily"}])).await;
    let response = client().get(&url).send().await.unwrap();
    let report = response.extensions().get::<Report>().unwrap();
    assert_eq!((report.reason, report.attempts, response.url().as_str()), (Some(Reason::Quota), 1, &*url));
    assert!(response.text().await.unwrap().contains("RESOURCE_EXHAUSTED"));

    let (url, _) = faults.script(json!([{"status": 500, "size": 3_000_000}])).await;
    let response = client().get(url).send().await.unwrap();
    assert_eq!(response.content_length(), Some(3_000_000));
    assert_eq!(response.bytes().await.unwrap().len(), 3_000_000);

    let (url, _) = faults.script(json!([{"status": 500, "size": 99, "fault": "cut"}])).await;
    client().get(url).send().await.unwrap().bytes().await.unwrap_err();
}

#[tokio::test]
async fn a_post_that_may_have_taken_effect_is_sent_once() {
    let faults = Faults::start();
    let busy = json!({"status": 429});
    let redirect = |to: &str| json!({"status": 303, "headers": {"location": to}});
    let dead = faults.dead().await;
    let resend = |to: &str| json!({"status": 307, "headers": {"location": to}});
    for replies in [json!([{"fault": "reset"}]), json!([resend(&dead)]), json!([resend("?"), busy])] {
        let (url, _) = faults.script(replies.clone()).await;
        let report = report_of(client().post(url).send().await);
        assert_eq!((report.reason, report.attempts), (Some(Reason::Unsafe), 1), "{replies}");
    }

    // After a 303 only the GET is sent again.
    let (result, _) = faults.script(json!([busy, {}])).await;
    let (url, _) = faults.script(json!([redirect(&result), {"status": 400}])).await;
    assert_eq!(client().post(url).send().await.unwrap().status(), 200);

    let (url, _) = faults.script(json!([redirect(&dead)])).await;
    let foreign = ClientBuilder::new(plain()).with(RetryMiddleware::new(policy())).build();
    assert_eq!(report_of(foreign.post(&url).send().await).reason, Some(Reason::Unsafe));
    let stopped = retry(&policy(), |_| plain().post(&url).send()).idempotent(false).await.unwrap_err();
    assert_eq!(stopped.report().reason, Some(Reason::Unsafe));
}

#[tokio::test]
async fn what_is_safe_to_repeat_is_repeated() {
    let faults = Faults::start();
    let report = report_of(client().post(faults.dead().await).send().await);
    assert_eq!((report.kind, report.attempts), (Some(Kind::Refused), 3));

    let (url, _) = faults.script(json!([{"fault": "reset"}])).await;
    assert_eq!(report_of(client().post(url).header("Idempotency-Key", "k").send().await).attempts, 3);

    let (busy, _) = faults.script(json!([{"status": 429}])).await;
    let (url, _) = faults.script(json!([{"status": 302, "headers": {"location": busy}}])).await;
    let report = report_of(client().get(url).send().await);
    assert_eq!((report.kind, report.attempts), (Some(Kind::Throttled), 3));
}

#[tokio::test]
async fn a_body_that_is_a_stream_is_sent_once() {
    let faults = Faults::start();
    let (url, log) = faults.script(json!([{"status": 429}])).await;
    let report = report_of(client().put(url).body(reqwest::Body::wrap(String::from("abc"))).send().await);
    assert_eq!((report.kind, requests(&log).await.len()), (Some(Kind::Throttled), 1));
}

#[tokio::test]
async fn a_hedge_answers_for_a_request_that_hangs() {
    let faults = Faults::start();
    let (url, _) = faults.script(json!([{"fault": "hang"}, {"body": "second"}])).await;
    let hedger = Hedger::default().with_after("50ms").unwrap();
    let client = RetryMiddleware::new(policy()).hedger(&hedger).client(builder()).unwrap();
    assert_eq!(client.get(url).send().await.unwrap().text().await.unwrap(), "second");
}

#[tokio::test]
async fn a_pacer_obeys_the_limit_that_a_successful_reply_reports() {
    let faults = Faults::start();
    let headers = json!({
        "x-ratelimit-limit-requests": "1",
        "x-ratelimit-remaining-requests": "0",
        "x-ratelimit-reset-requests": "1h",
    });
    let (url, log) = faults.script(json!([{"headers": headers}])).await;
    let policy = Policy::from_json(r#"{"deadline": "10m"}"#).unwrap();
    let client = RetryMiddleware::new(policy).pacer(&Pacer::default()).client(builder()).unwrap();
    client.get(&url).send().await.unwrap();
    let report = report_of(client.get(&url).send().await);
    assert_eq!((report.reason, requests(&log).await.len()), (Some(Reason::Deadline), 1));
}

#[tokio::test]
async fn a_client_of_higher_priority_goes_first_and_hears_of_its_wait() {
    let faults = Faults::start();
    let (url, log) = faults.script(json!([{ "status": 200 }])).await;
    let pacer = Pacer::default().with_concurrency(1).unwrap();
    let (waits, heard) = std::sync::mpsc::channel();
    let send = async |priority: i32| {
        let waits = waits.clone();
        let middleware = RetryMiddleware::new(policy()).pacer(&pacer).priority(priority);
        let client = middleware.on_wait(move |_| waits.send(priority).unwrap()).client(builder()).unwrap();
        client.get(&url).header("x-priority", priority).send().await.unwrap();
    };
    tokio::join!(send(0), send(-1), send(1));
    let sent: Vec<Value> =
        requests(&log).await.iter().map(|each| each["headers"]["x-priority"].clone()).collect();
    assert_eq!((json!(sent), heard.try_iter().collect()), (json!(["0", "1", "-1"]), vec![-1, 1]));
}
