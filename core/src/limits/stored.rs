//! State as a list of numbers, which is how a fleet keeps what its objects have learned.

/// It is given each number with its field's name and whether it is a time, and gives the number to put there.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(&'static str, u64, bool) -> u64;

/// One walk serves both to write a value and to read it.
#[cfg_attr(not(feature = "json"), allow(dead_code))]
pub(crate) trait Stored {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>);
}

/// Lists the fields of a struct that a fleet keeps. Those after `times` are moments, which move between clocks.
macro_rules! stored {
    ($type:ty { $($field:ident),* $(; times $($time:ident),*)? }) => {
        impl $crate::limits::stored::Stored for $type {
            fn walk(&mut self, _: &'static str, visit: $crate::limits::stored::Visit<'_>) {
                $($crate::limits::stored::Stored::walk(&mut self.$field, stringify!($field), visit);)*
                $($(self.$time = visit(stringify!($time), self.$time, true);)*)?
            }
        }
    };
}

impl Stored for u64 {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>) {
        *self = visit(name, *self, false);
    }
}

impl Stored for u32 {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>) {
        *self = visit(name, (*self).into(), false) as Self;
    }
}

impl Stored for bool {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>) {
        *self = visit(name, (*self).into(), false) != 0;
    }
}

impl<T: Stored + Default> Stored for Option<T> {
    fn walk(&mut self, name: &'static str, visit: Visit<'_>) {
        let mut is_some = self.is_some();
        is_some.walk(name, visit);
        *self = is_some.then(|| self.take().unwrap_or_default());
        for value in self.iter_mut() {
            value.walk(name, visit);
        }
    }
}
