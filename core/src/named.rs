//! Enums that cross into other languages, each variant with a fixed name and number.

/// Names and numbers are append-only: they appear in C headers, logs and saved runs.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $number:literal $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum $name { $($(#[$doc])* $variant = $number,)* }

        impl $name {
            /// Every variant, in the order of their numbers.
            pub const ALL: &'static [Self] = &[$(Self::$variant,)*];

            /// The name that every language uses for this variant.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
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
