//! Enums that cross into other languages, each variant with a fixed name and number.

pub(crate) const fn c_text(text: &'static str) -> &'static core::ffi::CStr {
    if let Ok(text) = core::ffi::CStr::from_bytes_with_nul(text.as_bytes()) { text } else { c"" }
}

/// Names and numbers are append-only: they appear in C headers, logs and saved runs.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[doc = $doc:literal])* $variant:ident = $number:literal $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum $name { $($(#[doc = $doc])* $variant = $number,)* }

        impl $name {
            /// Every variant, in the order of their numbers.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The name that every language uses for this variant.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            /// The name with a NUL after it, for the C binding.
            #[doc(hidden)]
            pub const fn c_name(self) -> &'static core::ffi::CStr {
                match self { $(Self::$variant => const { $crate::named::c_text(concat!($text, "\0")) },)* }
            }

            /// The lines of this variant's doc comment, for generated headers.
            #[doc(hidden)]
            pub const fn doc_lines(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($doc),*],)* }
            }

            /// The variant with this name, in any letter case.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|each| each.name().eq_ignore_ascii_case(name))
            }

            /// The variant with this number, as `variant as u32` gives it.
            pub fn from_number(number: u32) -> Option<Self> {
                Self::ALL.iter().copied().find(|each| *each as u32 == number)
            }
        }
    };
}
