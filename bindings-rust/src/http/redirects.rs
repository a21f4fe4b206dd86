//! Learning which redirects reqwest has followed, which it does without saying so.

use std::cell::RefCell;

use http::{Method, StatusCode, header};
use reqwest::{Request, Url, redirect};

tokio::task_local! {
    /// The redirects of the attempt that is being polled.
    static REDIRECTS: RefCell<Redirects>;
}

#[derive(Default)]
pub(super) struct Redirects {
    pub(super) is_any_followed: bool,
    /// Where the first 303 led. The request has then been accepted, and a GET fetches its result.
    pub(super) see_other: Option<Url>,
}

/// The GET that a 303 asks for. Only the same origin is sent the request's credentials.
pub(super) fn follow_up(request: &Request, url: &Url) -> Request {
    let mut get = Request::new(Method::GET, url.clone());
    *get.timeout_mut() = request.timeout().copied();
    let is_foreign = url.origin() != request.url().origin();
    let credentials = [header::AUTHORIZATION, header::COOKIE, header::HOST, header::PROXY_AUTHORIZATION];
    let is_dropped = |name: &header::HeaderName| {
        name.as_str().starts_with("content-")
            || name == header::TRANSFER_ENCODING
            || (is_foreign && credentials.contains(name))
    };
    let kept = request.headers().iter().filter(|(name, _)| !is_dropped(name));
    get.headers_mut().extend(kept.map(|(name, value)| (name.clone(), value.clone())));
    get
}

/// A policy that decides as the given one does, and notes each redirect.
pub(super) fn watching(policy: redirect::Policy) -> redirect::Policy {
    redirect::Policy::custom(move |redirect| {
        let note = |seen: &RefCell<Redirects>| {
            let seen = &mut *seen.borrow_mut();
            seen.is_any_followed = true;
            if redirect.status() == StatusCode::SEE_OTHER {
                seen.see_other.get_or_insert_with(|| redirect.url().clone());
            }
        };
        REDIRECTS.try_with(note).ok();
        policy.redirect(redirect)
    })
}

/// Sends a request, and gives the redirects that such a policy saw meanwhile.
pub(super) async fn of<T>(sending: impl Future<Output = T>) -> (T, Redirects) {
    REDIRECTS.scope(RefCell::default(), async { (sending.await, REDIRECTS.with(RefCell::take)) }).await
}
