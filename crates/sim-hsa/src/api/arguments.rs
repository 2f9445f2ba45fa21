//! Pointer arguments. Only C makes these, and so vouches for them as the HSA headers ask.

use std::ffi::{CStr, c_char};

use crate::status::{Result, Status, require};

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Runs `make` unless the pointer is null, and writes only on success.
    pub fn fill(self, make: impl FnOnce() -> Result<T>) -> Result {
        require(!self.0.is_null(), Status::INVALID_ARGUMENT)?;
        let value = make()?;
        // SAFETY: the caller gave room for a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    pub fn set(self, value: T) -> Result {
        self.fill(|| Ok(value))
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }
}

/// The `void *value` of a query, whose type depends on the attribute.
#[repr(transparent)]
pub struct Answer(*mut u8);

impl Answer {
    /// `T` must be the type that the header gives for the attribute.
    pub fn set<T>(self, value: T) -> Result {
        Out(self.0.cast()).set(value)
    }

    pub fn address(&self) -> usize {
        self.0 as usize
    }

    pub fn set_bytes(self, bytes: &[u8]) -> Result {
        require(!self.0.is_null(), Status::INVALID_ARGUMENT)?;
        // SAFETY: the caller gave room for the attribute, which is these bytes.
        unsafe { self.0.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Fills a `char[size]`.
    pub fn set_text(self, text: &str, size: usize) -> Result {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(size, 0);
        self.set_bytes(&bytes)
    }
}

/// An array whose length is another argument.
#[repr(transparent)]
pub struct List<T>(*const T);

impl<T> List<T> {
    /// ROCr wants null exactly when the list is empty.
    #[inline]
    pub fn get<'a>(&self, length: usize) -> Result<&'a [T]> {
        require(self.0.is_null() == (length == 0), Status::INVALID_ARGUMENT)?;
        if length == 0 {
            return Ok(&[]);
        }
        // SAFETY: the caller gave this many elements.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }
}

/// A C string.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Result<&[u8]> {
        require(!self.0.is_null(), Status::INVALID_ARGUMENT)?;
        // SAFETY: the caller gave a terminated string.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// The callback of an iteration over handles.
pub type Visitor = Option<extern "C" fn(u64, usize) -> Status>;

/// Stops at the first status other than success, and returns it.
pub fn visit(mut handles: impl Iterator<Item = u64>, visitor: Visitor, data: usize) -> Result {
    let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
    handles.try_for_each(|handle| visitor(handle, data).into_result())
}
