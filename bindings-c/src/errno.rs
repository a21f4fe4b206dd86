//! The names of this system's error numbers. The core goes by names, since the numbers differ between systems.

macro_rules! names {
    ($source:path: $($name:ident)*) => {{
        use $source as source;
        &[$((source::$name, stringify!($name))),*]
    }};
}

const POSIX: &[(i32, &str)] = names!(libc:
    EADDRINUSE EADDRNOTAVAIL ECONNABORTED ECONNREFUSED ECONNRESET EHOSTUNREACH EMFILE ENETDOWN ENETRESET
    ENETUNREACH ENFILE EPIPE EPROTO ETIMEDOUT
);

#[cfg(unix)]
const OWN: &[(i32, &str)] = names!(libc: EHOSTDOWN ESHUTDOWN);

#[cfg(windows)]
const OWN: &[(i32, &str)] = names!(windows_sys::Win32::Networking::WinSock:
    WSAEADDRINUSE WSAEADDRNOTAVAIL WSAECONNABORTED WSAECONNREFUSED WSAECONNRESET WSAEHOSTDOWN WSAEHOSTUNREACH
    WSAEMFILE WSAENETDOWN WSAENETRESET WSAENETUNREACH WSAESHUTDOWN WSAETIMEDOUT WSAHOST_NOT_FOUND WSATRY_AGAIN
);

pub(crate) fn name(number: u32) -> Option<&'static str> {
    POSIX.iter().chain(OWN).find(|(each, _)| each.cast_unsigned() == number).map(|(_, name)| *name)
}
