/* omprtl: load and run kernels on AMD GPUs. Generated from src/capi; do not edit.
 *
 * Errors     Functions return OMPRTL_SUCCESS or an error, and omprtl_last_error() then has the
 *            message. Outputs are written only on success. A NULL pointer is an error unless the
 *            function says otherwise. The library never exits the process or prints unasked.
 * Ownership  What you open, create, load, allocate or pin is yours until you close, destroy,
 *            unload, free or unpin it. The first four accept NULL. Kernels and strings are
 *            borrowed from the handle that gave them.
 * Threads    Any function may be called from any thread, and handles may be shared. Nothing may
 *            use a handle while, or after, it is released.
 * Order      Copies, fills and launches return before they have run, and run in the order of
 *            their stream. Leave their host buffers alone until the stream, or an event recorded
 *            after them, has been waited for.
 * Growth     Functions that fill a struct also take its size, so that later releases can add
 *            fields. Fields that this release does not know are set to zero.
 */
