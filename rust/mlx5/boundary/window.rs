// SPDX-License-Identifier: GPL-2.0

//! A window of asynchronous firmware commands, on top of `mlx5_cmd_exec_cb()`.
//!
//! While a command is in flight, `mlx5_core` holds pointers into its [`Slot`]. The slots never
//! leave this file, and [`Pipelined::run`] does not return while one is in use. There is no guard
//! that safe code could forget, and so no way to free a buffer under the device.

use core::ptr::null_mut;

use kernel::{
    bindings, container_of,
    error::to_result,
    new_mutex,
    prelude::*,
    rdma::device::Device,
    sync::Mutex,
    types::{
        ForeignOwnable,
        Opaque, //
    },
};

use super::nic::{
    header_and_size,
    mdev,
    Header,
    Mlx5,
    OUT_SIZE, //
};
use crate::{
    nic::{
        Nic,
        Reply, //
    },
    pipeline::{
        Batch,
        Pipelined, //
    },
};

/// Half of the 31 command slots that a device has at most.
const MAX_DEPTH: usize = 15;

/// One command in flight. It belongs to `mlx5_core` from a successful submit until `done`.
struct Slot {
    work: bindings::mlx5_async_work,
    done: bindings::completion,
    header: Header,
    reply: Reply,
}

/// A device has one window, so that all its batches together keep to that depth. It is allocated
/// with the pools, so that destruction needs no memory of its own.
type Window = Mutex<[Opaque<Slot>; MAX_DEPTH]>;

/// Gives `device` its window.
///
/// # Safety
///
/// Nothing may use the window of `device` during the call.
pub(super) unsafe fn alloc(device: &Device<Mlx5>) -> Result {
    let window: Pin<KBox<Window>> =
        KBox::pin_init(new_mutex!(pin_init::init_zeroed()), GFP_KERNEL)?;

    // SAFETY: `device` is an mlx5 device, and we have the field to ourselves.
    unsafe { *bindings::mlx5r_glue_cmd_window(device.as_raw()) = window.into_foreign() };
    Ok(())
}

/// Frees the window of `device`, if it has one.
///
/// # Safety
///
/// Nothing may use the window of `device` during the call or after it.
pub(super) unsafe fn free(device: &Device<Mlx5>) {
    // SAFETY: `device` is an mlx5 device, and we have the field to ourselves.
    let window = unsafe { bindings::mlx5r_glue_cmd_window(device.as_raw()).replace(null_mut()) };

    // SAFETY: The field was null or came from `into_foreign` in `alloc`, and is not borrowed.
    drop(unsafe { Pin::<KBox<Window>>::try_from_foreign(window) });
}

/// Runs when a command has ended, possibly in a hard interrupt.
///
/// # Safety
///
/// `work` must be that of a [`Slot`] in flight, which the caller gives up.
unsafe extern "C" fn callback(status: c_int, work: *mut bindings::mlx5_async_work) {
    // SAFETY: The slot is ours until `done` is signalled, and its context outlives the callback.
    unsafe {
        let slot = container_of!(work, Slot, work);

        (*slot).reply.result = to_result(bindings::mlx5_cmd_check(
            (*(*work).ctx).dev,
            status,
            (&raw mut (*slot).header).cast(),
            (&raw mut (*slot).reply.out).cast(),
        ));
        bindings::complete_all(&raw mut (*slot).done);
    }
}

/// Sends `command`, after which `slot` is in flight. The command itself is copied.
///
/// # Safety
///
/// `ctx` must be an initialised context of `device`. `slot` must be valid and not in flight. Both
/// must stay in place until [`wait`] has returned for `slot` and `ctx` has been cleaned up.
unsafe fn submit(
    device: &Device<Mlx5>,
    ctx: *mut bindings::mlx5_async_ctx,
    slot: *mut Slot,
    command: &[u32],
) {
    // SAFETY: The slot is ours.
    unsafe {
        bindings::init_completion(&raw mut (*slot).done);
        (*slot).reply.out = [0; 4];
    }
    let submitted = header_and_size(command).and_then(|(header, size)| {
        // SAFETY: The slot is ours, and outlives the command. `command` has `size` bytes, a header
        // among them, and is only read during the call. `out` has `OUT_SIZE` bytes.
        to_result(unsafe {
            (*slot).header = header;
            bindings::mlx5_cmd_exec_cb(
                ctx,
                command.as_ptr().cast_mut().cast(),
                size,
                (&raw mut (*slot).reply.out).cast(),
                OUT_SIZE,
                Some(callback),
                &raw mut (*slot).work,
            )
        })
    });
    if submitted.is_err() {
        // A submit allocates with `GFP_ATOMIC`; the synchronous call may wait for memory. It also
        // knows what to answer for a device that is down.
        let reply = device.exec(command);

        // SAFETY: A submit that fails gets no callback, so the slot is still ours.
        unsafe {
            (*slot).reply = reply;
            bindings::complete_all(&raw mut (*slot).done);
        }
    }
}

/// Waits for the command in `slot`, and returns its reply. If that means sleeping, sleeps until
/// the one in `later` has ended too, so that one wake-up serves all commands up to that one.
///
/// `mlx5_core` ends every command, at the latest by its time-out.
///
/// # Safety
///
/// Both slots must have been through [`submit`].
unsafe fn wait(slot: *mut Slot, later: *mut Slot) -> Reply {
    // SAFETY: `submit` has initialised both completions. Once `done`, the slot is ours again.
    unsafe {
        if !bindings::try_wait_for_completion(&raw mut (*slot).done) {
            bindings::wait_for_completion(&raw mut (*later).done);
            bindings::wait_for_completion(&raw mut (*slot).done);
        }
        (*slot).reply
    }
}

impl Pipelined for Device<Mlx5> {
    fn run<B: Batch>(&self, batch: &mut B) {
        // SAFETY: Only pool operations get here, and the window is allocated before the pools and
        // freed after them.
        let window =
            unsafe { Pin::<KBox<Window>>::borrow(*bindings::mlx5r_glue_cmd_window(self.as_raw())) };
        // SAFETY: The field is fixed while the command interface is up.
        let device_slots = unsafe { (*mdev(self)).cmd.vars.max_reg_cmds };
        let depth = usize::try_from(device_slots / 2).map_or(1, |half| half.clamp(1, MAX_DEPTH));

        let slots = window.lock();
        // PANIC: Here and for `tags`, the index is below `depth`, which is at most `MAX_DEPTH`.
        let slot = |n: usize| slots[n % depth].get();
        let mut tags = [B::Tag::default(); MAX_DEPTH];
        let ctx = Opaque::<bindings::mlx5_async_ctx>::zeroed();
        // SAFETY: Both are valid, and `ctx` stays in place until it is cleaned up below.
        unsafe { bindings::mlx5_cmd_init_async_ctx(mdev(self), ctx.get()) };

        // The commands `answered..sent` are in flight.
        let (mut answered, mut sent) = (0, 0);
        loop {
            while sent - answered < depth {
                let Some((tag, command)) = batch.next() else {
                    break;
                };
                tags[sent % depth] = tag;
                // SAFETY: We hold the lock, and fewer than `depth` commands are in flight, so this
                // slot is free. The loop only ends when it has waited for all.
                unsafe { submit(self, ctx.get(), slot(sent), command) };
                sent += 1;
            }
            if answered == sent {
                break;
            }
            // Waking up halfway leaves the firmware enough to do while the window is refilled.
            let halfway = answered + (sent - answered) / 2;
            // SAFETY: Both are in `answered..sent`.
            let reply = unsafe { wait(slot(answered), slot(halfway)) };
            batch.done(tags[answered % depth], reply);
            answered += 1;
        }
        // SAFETY: `ctx` is initialised and gets no more commands. This waits for the last callback
        // to return.
        unsafe { bindings::mlx5_cmd_cleanup_async_ctx(ctx.get()) };
    }
}
