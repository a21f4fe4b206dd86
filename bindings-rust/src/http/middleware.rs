//! Retries for reqwest, as a user of the one loop in `driver.rs`.

use std::error::Error as StdError;
use std::sync::{Mutex, OnceLock};

use http::Extensions;
use reqwest::{Request, Response, Url, redirect};
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};
use ritenta::call::{Finding, Idempotence};
use ritenta::stream::{self, Handover, Head};
use ritenta::{Policy, Reply};

use super::{HttpError, peek::peek, read_head, redirects, transport};
use crate::doubts::Doubts;
use crate::limits::{Objects, lock};
use crate::{Attempt, Breaker, Budget, Cost, Error, Event, Hedger, Pacer, Verdict, retry};

type Hook = Box<dyn Fn(&Event<'_, dyn StdError>) + Send + Sync>;

/// Retries the requests of a reqwest client.
///
/// When a call stops, its last reply is returned with a [`Report`](crate::Report) in its extensions. If there is
/// none, the error is a middleware error that downcasts to `ritenta_tokio::Error<reqwest_middleware::Error>`. A
/// [`Cost`] in a request's extensions is its cost. A body that is a stream is sent only once.
///
/// The reply to an idempotent request is read ahead for up to a second, unless it may be a stream. One that is cut off
/// in that time is fetched again.
pub struct RetryMiddleware {
    policy: Policy,
    idempotent: Option<bool>,
    budget: Option<Budget>,
    breaker: Option<Breaker>,
    pacer: Option<Pacer>,
    hedger: Option<Hedger>,
    priority: Option<i32>,
    on_retry: Option<Hook>,
    on_wait: Option<Hook>,
    sees_redirects: bool,
}

/// A failed attempt. `response` is the reply that the error stands for, if there was one.
struct Failed {
    error: reqwest_middleware::Error,
    response: Option<Response>,
    verdict: Verdict,
}

impl RetryMiddleware {
    /// Retries under this policy. Finish with [`client`](Self::client).
    pub const fn new(policy: Policy) -> Self {
        Self {
            policy,
            idempotent: None,
            budget: None,
            breaker: None,
            pacer: None,
            hedger: None,
            priority: None,
            on_retry: None,
            on_wait: None,
            sees_redirects: false,
        }
    }

    /// Says whether requests may be repeated. By default the method or an `Idempotency-Key` header decides.
    #[must_use]
    pub fn idempotent(self, idempotent: bool) -> Self {
        Self { idempotent: Some(idempotent), ..self }
    }

    /// Pays for each retry from this budget.
    #[must_use]
    pub fn budget(self, budget: &Budget) -> Self {
        Self { budget: Some(budget.clone()), ..self }
    }

    /// Asks this breaker before each request.
    #[must_use]
    pub fn breaker(self, breaker: &Breaker) -> Self {
        Self { breaker: Some(breaker.clone()), ..self }
    }

    /// Waits for this pacer before each request, and shows it the limits that replies report.
    #[must_use]
    pub fn pacer(self, pacer: &Pacer) -> Self {
        Self { pacer: Some(pacer.clone()), ..self }
    }

    /// Sends a second request beside one that this hedger finds slow.
    #[must_use]
    pub fn hedger(self, hedger: &Hedger) -> Self {
        Self { hedger: Some(hedger.clone()), ..self }
    }

    /// The requests of a client with a higher priority go first in a pacer's queue. The default is 0.
    #[must_use]
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Calls this when a shared object makes a request wait.
    #[must_use]
    pub fn on_wait(self, hook: impl Fn(&Event<'_, dyn StdError>) + Send + Sync + 'static) -> Self {
        Self { on_wait: Some(Box::new(hook)), ..self }
    }

    /// Calls this before each retry.
    #[must_use]
    pub fn on_retry(self, hook: impl Fn(&Event<'_, dyn StdError>) + Send + Sync + 'static) -> Self {
        Self { on_retry: Some(Box::new(hook)), ..self }
    }

    /// Builds a client that retries, and follows redirects as reqwest does by default.
    ///
    /// A POST that was redirected may have taken effect, and only a client that is built here can tell that it was
    /// not. On any other client this middleware never repeats a request that is not idempotent.
    pub fn client(self, builder: reqwest::ClientBuilder) -> reqwest::Result<ClientWithMiddleware> {
        self.client_with_redirects(builder, redirect::Policy::default())
    }

    /// [`client`](Self::client) with a redirect policy of your own, which replaces the builder's.
    pub fn client_with_redirects(
        self,
        builder: reqwest::ClientBuilder,
        redirects: redirect::Policy,
    ) -> reqwest::Result<ClientWithMiddleware> {
        let client =
            reqwest_middleware::ClientBuilder::new(builder.redirect(redirects::watching(redirects)).build()?);
        Ok(client.with(Self { sees_redirects: true, ..self }).build())
    }

    /// Each attempt works on a copy of the extensions, since a hedge runs beside it, and then puts its copy back.
    async fn send(
        &self,
        attempt: Attempt,
        request: Request,
        extensions: &Mutex<&mut Extensions>,
        next: Next<'_>,
        is_repeatable: bool,
        see_other: &OnceLock<Url>,
    ) -> Result<Response, Failed> {
        let mut own = lock(extensions).clone();
        let (sent, redirects) = redirects::of(next.run(request, &mut own)).await;
        let doubt = redirects.is_any_followed || !self.sees_redirects;
        if let Some(url) = redirects.see_other {
            see_other.get_or_init(|| url);
        }
        **lock(extensions) = own;
        let failed = |error, response, finding: Option<Finding>| {
            let mut verdict = Verdict::default().only_if_transient();
            verdict.found = finding.map(|finding| Finding { doubt, ..finding });
            Failed { error, response, verdict }
        };

        let response = sent.map_err(|error| match &error {
            reqwest_middleware::Error::Reqwest(cause) => {
                let finding = transport::finding(cause);
                failed(error, None, finding)
            }
            reqwest_middleware::Error::Middleware(_) => failed(error, None, None),
        })?;
        attempt.report_limits(response.headers());
        let is_success = HttpError::check(response.status(), response.headers(), &[]).is_ok();
        let (response, body, is_cut) = if is_success && is_repeatable && is_plain_body(&response) {
            peek(response, stream::BODY_LIMIT).await
        } else if read_head(response.status(), response.headers()).wants_body() {
            peek(response, Reply::BODY_LIMIT).await
        } else {
            (response, Vec::new(), false)
        };
        let error = match HttpError::check(response.status(), response.headers(), &body) {
            Ok(()) if !is_cut => return Ok(response),
            Ok(()) => HttpError { status: response.status(), finding: stream::ended_early() },
            Err(error) => error,
        };
        let finding = error.finding;
        Err(failed(reqwest_middleware::Error::middleware(error), Some(response), Some(finding)))
    }
}

#[async_trait::async_trait]
impl Middleware for RetryMiddleware {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let by_method = ritenta::is_idempotent(request.method().as_str(), false);
        let has_key = request.headers().contains_key("idempotency-key");
        let idempotence = Idempotence::of_request(self.idempotent, by_method, has_key);
        let is_stream = request.body().is_some_and(|body| body.as_bytes().is_none());
        let single = is_stream.then(|| Box::new(ritenta::host::one_attempt(&self.policy)));
        let cost = extensions.get::<Cost>().copied().unwrap_or_default();
        let only_reads = request.method().is_safe() && self.idempotent != Some(false);
        let see_other = OnceLock::new();
        let is_accepted = || !only_reads && see_other.get().is_some();
        let (mut request, extensions) = (Some(request), Mutex::new(extensions));

        let mut call = retry(single.as_deref().unwrap_or(&self.policy), |attempt| {
            let copy = match request.as_ref().zip(see_other.get()) {
                Some((request, url)) if !only_reads => Some(redirects::follow_up(request, url)),
                _ => request.as_ref().and_then(Request::try_clone).or_else(|| request.take()),
            };
            self.send(
                attempt,
                copy.expect("a stream gets one attempt"),
                &extensions,
                next.clone(),
                idempotence != Idempotence::No,
                &see_other,
            )
        });
        call.options.only_reads = only_reads;
        call.options.is_accepted = Some(&is_accepted);
        call.options.priority = self.priority;
        call.options.idempotence = idempotence;
        call.options.doubts = Doubts::new(self.idempotent == Some(true));
        call.options.objects = Objects {
            budget: self.budget.as_ref(),
            breaker: self.breaker.as_ref(),
            pacer: self.pacer.as_ref(),
            hedger: self.hedger.as_ref(),
            ..Objects::default()
        };
        let call = call
            .cost(cost)
            .on(|failed: &Failed| failed.verdict)
            .on_retry(|event| tell(self.on_retry.as_ref(), event))
            .on_wait(|event| tell(self.on_wait.as_ref(), event));
        call.run().await.or_else(last_reply)
    }
}

fn tell(hook: Option<&Hook>, event: &Event<'_, Failed>) {
    let error = event.error.map(|failed| &failed.error as &dyn StdError);
    let event = Event { report: event.report, error, wait: event.wait, wait_source: event.wait_source };
    hook.inspect(|hook| hook(&event));
}

/// Whether the body is certainly no stream, so that reading it ahead holds nothing back from its reader.
fn is_plain_body(response: &Response) -> bool {
    let content_type =
        response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or("");
    let head = Head { content_type, has_length: response.content_length().is_some(), is_encoded: false };
    head.handover(false) == Handover::Body
}

fn last_reply(stopped: Error<Failed>) -> reqwest_middleware::Result<Response> {
    let mut response = None;
    let stopped = stopped.map(|failed| {
        response = failed.response;
        failed.error
    });
    match response.filter(|_| !stopped.timed_out()) {
        Some(mut response) => {
            response.extensions_mut().insert(stopped.report().clone());
            Ok(response)
        }
        None => Err(reqwest_middleware::Error::middleware(stopped)),
    }
}
