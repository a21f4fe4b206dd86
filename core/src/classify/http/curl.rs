//! What a finished libcurl transfer came to.

use super::Reply;
use crate::classify::codes::Domain;
use crate::facts::Finding;
use crate::outcome::{Failure, Kind};
use crate::time::Micros;

impl Reply {
    /// [`failure`](Self::failure) for a libcurl transfer, given its `CURLcode`, `CURLINFO_REQUEST_SIZE` and
    /// `CURLINFO_REDIRECT_COUNT`. An error status counts even if its body was cut off.
    pub fn curl_failure(
        &self,
        code: u32,
        sent: u64,
        redirects: u64,
        unix_now: Micros,
    ) -> Option<Failure<'static>> {
        self.curl_finding(code, sent, redirects, unix_now)?.classification()
    }

    /// [`curl_failure`](Self::curl_failure), with all else that the call machine wants to know of it.
    #[doc(hidden)]
    pub fn curl_finding(&self, code: u32, sent: u64, redirects: u64, unix_now: Micros) -> Option<Finding> {
        let finding = match self.finding(unix_now) {
            Some(finding) => finding,
            None if code == 0 => return None,
            // A refusal needs both the code and the size. libcurl connects again by itself when a reused connection
            // dies, and the size is always 0 in libcurl 8.7 and for SMTP.
            None => Failure::new(match Domain::Curl.classify_number(code) {
                Some(Kind::Permanent) => Kind::Permanent,
                Some(Kind::Refused) if sent == 0 => Kind::Refused,
                _ => Kind::Unknown,
            })
            .into(),
        };
        Some(Finding { doubt: redirects > 0, ..finding })
    }
}
