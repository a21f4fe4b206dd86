//! What an application tells its own user once a call has stopped. It quotes nothing of the upstream's.

use alloc::format;
use alloc::string::String;

use super::route;
use crate::facts::Finding;
use crate::json::Node;
use crate::step::Reason;

const WILL_NOT_HELP: &str = "The service refused this request. Trying again will not help.";

/// One or two sentences, which say when to come back if that is known. It takes what [`route::answer`] does.
pub fn for_user(stop: &Node, finding: &Finding) -> String {
    let reason = Reason::from_name(stop.get("reason").text());
    let (status, _, seconds) = route::answer(stop, finding);
    let cause = match (reason, status) {
        (Some(Reason::Cancelled), _) => return "The request was cancelled.".into(),
        (_, 500) => return "Something went wrong in this app.".into(),
        _ if stop.get("forbidsRepeat").is(true) => {
            return "The request may have gone through. Check before you try again.".into();
        }
        (Some(Reason::Interrupted), _) => {
            return "The answer broke off before its end. You can try again.".into();
        }
        (Some(Reason::Permanent), _) => return why_refused(stop, finding).into(),
        (Some(Reason::Quota), _) => "The service's quota is spent.",
        (_, 429) => "The rate limit has been reached.",
        (_, 504) => "The service did not answer in time.",
        (_, 503) => "The service is unavailable.",
        _ => "The service failed.",
    };
    match seconds.filter(|seconds| *seconds > 0) {
        Some(seconds) => format!("{cause} Try again in {}.", in_words(seconds)),
        None => format!("{cause} Try again later."),
    }
}

fn why_refused(stop: &Node, finding: &Finding) -> &'static str {
    // With no reply of its own, the call met targets that other calls had found to be rejected.
    let met_rejection =
        finding.rejected || stop.get("attempts").whole() == Some(0) && stop.get("limit").text().is_empty();
    // A request that is too long or was filtered can be changed. Any other refusal, as for a region, may not be the user's.
    let is_about_request = finding.failover || finding.blameless || !stop.get("limit").text().is_empty();
    match stop.get("upstream").whole() {
        _ if met_rejection => "The service refused this app's access. Trying again will not help.",
        Some(..300) => "The service's answer could not be read.",
        Some(403 | 404) => WILL_NOT_HELP,
        _ if is_about_request => "The service cannot take this request. Try a shorter or a different one.",
        _ => WILL_NOT_HELP,
    }
}

/// Rounds up, so that a user who comes back then is not early.
fn in_words(seconds: u64) -> String {
    match seconds {
        1 => "1 second".into(),
        ..120 => format!("{seconds} seconds"),
        120..7200 => format!("{} minutes", seconds.div_ceil(60)),
        _ => format!("{} hours", seconds.div_ceil(3600)),
    }
}
