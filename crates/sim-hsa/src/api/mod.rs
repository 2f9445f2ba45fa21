//! The exported functions. Each checks its arguments, converts its handles and delegates.

mod names;

pub use names::FUNCTIONS;

/// Exports a function under ROCr's symbol version, and counts its calls.
macro_rules! export {
    (fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block) => {
        // The directive works only in the function's own module.
        #[cfg(not(test))]
        std::arch::global_asm!(concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@ROCR_1"));

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            $crate::stats::Tally::mine().count_call(const { $crate::api::names::index_of(stringify!($name)) });
            $body
        }
    };
}

/// Exports functions that need an open runtime, which is their first parameter, and return a status.
macro_rules! fallible {
    ($(fn $name:ident($runtime:ident: $runtime_type:ty $(, $argument:ident: $type:ty)* $(,)?) -> $result:ty $body:block)*) => {$(
        export!(fn $name($($argument: $type),*) -> $crate::status::Status {
            let body = |$runtime: $runtime_type| -> $result { $body };
            $crate::status::Status::of($crate::runtime::Runtime::enter(stringify!($name)).and_then(body))
        });
    )*};
}

mod agents;
mod arguments;
mod copies;
mod executables;
mod memory;
mod pools;
mod queues;
mod signals;
mod symbols;
mod system;
