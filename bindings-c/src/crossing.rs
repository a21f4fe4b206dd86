//! Turning the caller's memory into Rust values. Every pointer cast is in this file.

use core::ffi::c_char;
use core::mem::MaybeUninit;

use ritenta::Micros;

use crate::status::{
    RITENTA_ERROR_CAPACITY, RITENTA_ERROR_NULL, RITENTA_ERROR_NUMBER, RITENTA_ERROR_TEXT,
    RITENTA_ERROR_UNINITIALIZED, ritenta_status,
};

/// Stands for a duration or a bound that is absent. Zero is always a real zero.
pub const RITENTA_NONE: u64 = 0xFFFF_FFFF_FFFF_FFFF;

type Checked<T> = Result<T, ritenta_status>;

/// What an opaque struct really holds.
#[repr(C)]
struct Tagged<T, Tag = u64> {
    tag: Tag,
    value: T,
}

/// A C struct of bare words with a Rust value inside. The tag tells it from zeroed memory and from other structs.
pub(crate) trait Opaque: Sized {
    type Value: Copy;
    const TAG: [u8; 8];
    const FITS: () = assert!(
        size_of::<Tagged<Self::Value>>() <= size_of::<Self>()
            && align_of::<Tagged<Self::Value>>() <= align_of::<Self>()
    );
}

#[inline]
pub(crate) fn init<O: Opaque>(opaque: Option<&mut O>, value: O::Value) -> Checked<()> {
    let () = O::FITS;
    let place = core::ptr::from_mut(given(opaque)?).cast::<Tagged<O::Value>>();
    // SAFETY: the struct is large enough and aligned, and its words may hold any bytes.
    unsafe { place.write(Tagged { tag: u64::from_le_bytes(O::TAG), value }) };
    Ok(())
}

/// [`init`] for a value that is too large for a small chip's stack, and so is written where it will stay.
///
/// # Safety
/// `write` must either fill the place and succeed, or leave it alone and fail.
#[inline]
pub(crate) unsafe fn init_in_place<O: Opaque, E>(
    opaque: &mut O,
    write: impl FnOnce(&mut MaybeUninit<O::Value>) -> Result<(), E>,
) -> Result<(), E> {
    let () = O::FITS;
    // SAFETY: the struct is large enough and aligned, and both fields may hold any bytes.
    let place = unsafe {
        &mut *core::ptr::from_mut(opaque).cast::<Tagged<MaybeUninit<O::Value>, MaybeUninit<u64>>>()
    };
    write(&mut place.value)?;
    place.tag.write(u64::from_le_bytes(O::TAG));
    Ok(())
}

#[inline]
pub(crate) fn open<O: Opaque>(opaque: Option<&O>) -> Checked<&O::Value> {
    let () = O::FITS;
    let place = core::ptr::from_ref(given(opaque)?).cast::<Tagged<O::Value>>();
    // SAFETY: the tag is in bounds, and this one is only ever written together with a value.
    unsafe {
        if (*place).tag == u64::from_le_bytes(O::TAG) {
            Ok(&(*place).value)
        } else {
            Err(RITENTA_ERROR_UNINITIALIZED)
        }
    }
}

#[inline]
pub(crate) fn open_mut<O: Opaque>(opaque: Option<&mut O>) -> Checked<&mut O::Value> {
    open(opaque.as_deref())?;
    let place = core::ptr::from_mut(given(opaque)?).cast::<Tagged<O::Value>>();
    // SAFETY: `open` found a value there.
    Ok(unsafe { &mut (*place).value })
}

#[inline]
pub(crate) fn given<T>(pointer: Option<T>) -> Checked<T> {
    pointer.ok_or(RITENTA_ERROR_NULL)
}

/// # Safety
/// Unless it is NULL, `start` must point to `length` items that outlive `'a`.
#[inline]
pub(crate) unsafe fn items<'a, T>(start: *const T, length: usize) -> Checked<&'a [T]> {
    match length {
        0 => Ok(&[]),
        _ if start.is_null() => Err(RITENTA_ERROR_NULL),
        _ if length > isize::MAX as usize / size_of::<T>() => Err(RITENTA_ERROR_NUMBER),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { core::slice::from_raw_parts(start, length) }),
    }
}

/// # Safety
/// As for [`items`].
#[inline]
pub(crate) unsafe fn bytes<'a>(start: *const c_char, length: usize) -> Checked<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { items(start.cast(), length) }
}

/// # Safety
/// As for [`items`].
#[inline]
pub(crate) unsafe fn text<'a>(start: *const c_char, length: usize) -> Checked<&'a str> {
    // SAFETY: the caller's promise.
    core::str::from_utf8(unsafe { bytes(start, length) }?).map_err(|_| RITENTA_ERROR_TEXT)
}

/// # Safety
/// Unless it is NULL, `start` must point to room for `capacity` items that outlives `'a`.
pub(crate) unsafe fn room<'a, T>(start: *mut T, capacity: usize) -> Checked<&'a mut [MaybeUninit<T>]> {
    // SAFETY: the caller's promise. `items` makes the checks, on memory that may be uninitialized.
    unsafe {
        match items(start.cast::<MaybeUninit<T>>(), capacity)? {
            [] => Ok(&mut []),
            _ => Ok(core::slice::from_raw_parts_mut(start.cast(), capacity)),
        }
    }
}

/// Writes a text and a NUL after it. The length is written even if they do not fit.
///
/// # Safety
/// As for [`room`].
pub(crate) unsafe fn write_text(
    text: &[u8],
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> Checked<()> {
    // SAFETY: the caller's promise.
    let room = unsafe { room(buffer, capacity) }?;
    given(length)?.write(text.len());
    let room = room.get_mut(..=text.len()).ok_or(RITENTA_ERROR_CAPACITY)?;
    for (slot, byte) in room.iter_mut().zip(text.iter().chain(&[0])) {
        slot.write(*byte as c_char);
    }
    Ok(())
}

#[inline]
pub(crate) fn or_none(duration: Option<Micros>) -> u64 {
    duration.unwrap_or(RITENTA_NONE)
}

#[inline]
pub(crate) fn unless_none(duration: u64) -> Option<Micros> {
    (duration != RITENTA_NONE).then_some(duration)
}
