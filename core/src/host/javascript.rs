//! What the errors of JavaScript runtimes and libraries show.
