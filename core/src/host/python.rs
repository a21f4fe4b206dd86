//! What the exceptions of Python and its libraries show.
