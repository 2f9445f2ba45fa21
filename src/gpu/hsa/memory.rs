//! Pool allocations, locks on the user's memory, and copies.

use std::ops::Range;
use std::ptr;

use super::bindings::*;
use super::{Agent, Hsa, Pool, Signal, call};
use crate::Result;

pub(crate) struct PoolMemory {
    hsa: Hsa,
    pub address: u64,
    pub size: usize,
}

fn handles(agents: &[Agent]) -> Vec<hsa_agent_t> {
    agents.iter().map(|agent| agent.handle).collect()
}

impl Pool {
    /// The pool's owner has access in any case. `agents`, if any, is everyone who is to have it.
    pub fn allocate(self, size: usize, agents: &[Agent]) -> Result<PoolMemory> {
        let (hsa, mut start) = (self.hsa, ptr::null_mut());
        // SAFETY: `start` is a valid place for the result.
        unsafe {
            call!(
                hsa,
                hsa_amd_memory_pool_allocate(self.handle, size, 0, &mut start)
            )
        }?;
        let memory = PoolMemory {
            hsa,
            address: start as u64,
            size,
        };
        if !agents.is_empty() {
            let (count, agents) = (agents.len() as u32, handles(agents));
            // SAFETY: `agents` holds `count` handles, and the flags are reserved as null.
            unsafe {
                call!(
                    hsa,
                    hsa_amd_agents_allow_access(count, agents.as_ptr(), ptr::null(), start)
                )
            }?;
        }
        Ok(memory)
    }
}

impl Drop for PoolMemory {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and is not used again.
        unsafe { self.hsa.0.hsa_amd_memory_pool_free(self.address as *mut _) };
    }
}

/// Host memory that is pinned, and that GPUs reach at `agent_address`, until this is dropped.
pub(crate) struct HostLock {
    hsa: Hsa,
    host_address: u64,
    pub agent_address: u64,
}

impl Pool {
    /// Locks host memory for all GPUs, which then treat it as they treat this pool's.
    ///
    /// Where the driver shares the address space, that treatment outlasts the lock. Plain
    /// `hsa_amd_memory_lock` would leave unified memory coarse-grained, and so not coherent.
    ///
    /// # Safety
    /// The range must stay mapped until the lock is dropped.
    pub unsafe fn lock(self, host_address: u64, size: usize) -> Result<HostLock> {
        let (hsa, host, mut locked) = (self.hsa, host_address as *mut _, ptr::null_mut());
        // SAFETY: the caller keeps the range mapped. An empty list of agents stands for all.
        unsafe {
            call!(
                hsa,
                hsa_amd_memory_lock_to_pool(
                    host,
                    size,
                    ptr::null_mut(),
                    0,
                    self.handle,
                    0,
                    &mut locked
                )
            )
        }?;
        Ok(HostLock {
            hsa,
            host_address,
            agent_address: locked as u64,
        })
    }
}

impl Hsa {
    /// What HSA knows of `address`, if anyone has allocated or locked it there.
    pub fn registration(self, address: u64) -> Result<Option<Registration>> {
        let mut info = hsa_amd_pointer_info_t {
            size: size_of::<hsa_amd_pointer_info_t>() as u32,
            ..Default::default()
        };
        let (pointer, mut count, mut list) = (address as *const _, 0, ptr::null_mut());
        // SAFETY: `info` states its size. HSA allocates the list with the function given, and
        // leaves it to us to free.
        let agents = unsafe {
            call!(
                self,
                hsa_amd_pointer_info(
                    pointer,
                    &mut info,
                    Some(libc::malloc),
                    &mut count,
                    &mut list
                )
            )?;
            let agents = (0..count as usize)
                .map(|index| (*list.add(index)).handle)
                .collect();
            libc::free(list.cast());
            agents
        };
        let offset = address.wrapping_sub(info.hostBaseAddress as u64);
        let known = info.type_ != hsa_amd_pointer_type_t::HSA_EXT_POINTER_TYPE_UNKNOWN;
        Ok(known.then(|| Registration {
            agent_address: (info.agentBaseAddress as u64).wrapping_add(offset),
            following_bytes: info.sizeInBytes.saturating_sub(offset as usize),
            allocation: (info.type_ == hsa_amd_pointer_type_t::HSA_EXT_POINTER_TYPE_HSA).then(
                || {
                    let start = info.agentBaseAddress as u64;
                    (
                        start..start + info.sizeInBytes as u64,
                        info.agentOwner.handle,
                    )
                },
            ),
            agents,
        }))
    }
}

pub(crate) struct Registration {
    pub agent_address: u64,
    pub following_bytes: usize,
    /// For memory that HSA allocated: its range, and the ID of the agent that owns it.
    pub allocation: Option<(Range<u64>, u64)>,
    /// The IDs of the agents that have access.
    pub agents: Vec<u64>,
}

impl Drop for HostLock {
    fn drop(&mut self) {
        // SAFETY: the lock is ours, and is not used again.
        unsafe {
            self.hsa
                .0
                .hsa_amd_memory_unlock(self.host_address as *mut _)
        };
    }
}

/// `count` rows of `width` bytes, each `pitch` bytes after the last.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub width: u32,
    pub count: u32,
    pub pitch: usize,
}

impl Signal {
    /// Starts a copy that waits for `after` and completes this armed signal.
    ///
    /// # Safety
    /// `size` is not 0, since such a copy never completes. Both ranges are within reach of both
    /// agents, and they and the signals stay valid until the copy ends.
    #[inline]
    pub unsafe fn start_copy(
        &self,
        (destination, destination_agent): (u64, Agent),
        (source, source_agent): (u64, Agent),
        size: usize,
        after: Option<&Signal>,
    ) -> Result<()> {
        let after = after.map(Signal::handle);
        let (count, list) = dependency_list(&after);
        // SAFETY: the caller keeps both ranges and the signals valid until the copy ends.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_memory_async_copy(
                    destination as *mut _,
                    destination_agent.handle,
                    source as *const _,
                    source_agent.handle,
                    size,
                    count,
                    list,
                    self.handle(),
                )
            )
        }
    }

    /// As [`Signal::start_copy`], for rows that lie packed on the host and apart on
    /// `gpu`. It fails where the GPU's copy engines are switched off.
    ///
    /// # Safety
    /// As for [`Signal::start_copy`]. Addresses, width and pitch are multiples of 4.
    pub unsafe fn start_scatter(
        &self,
        (destination, gpu): (u64, Agent),
        source: u64,
        Rows {
            width,
            count: rows,
            pitch,
        }: Rows,
        after: Option<&Signal>,
    ) -> Result<()> {
        let pitched = |base: u64, pitch| hsa_pitched_ptr_t {
            base: base as *mut _,
            pitch,
            slice: 0,
        };
        let (origin, range) = (
            hsa_dim3_t::default(),
            hsa_dim3_t {
                x: width,
                y: rows,
                z: 1,
            },
        );
        let after = after.map(Signal::handle);
        let (count, list) = dependency_list(&after);
        let direction = hsa_amd_copy_direction_t::hsaHostToDevice;
        // SAFETY: the caller keeps both ranges and the signals valid until the copy ends.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_memory_async_copy_rect(
                    &pitched(destination, pitch),
                    &origin,
                    &pitched(source, width as usize),
                    &origin,
                    &range,
                    gpu.handle,
                    direction,
                    count,
                    list,
                    self.handle(),
                )
            )
        }
    }
}

/// ROCr demands that an empty list be null.
#[inline]
fn dependency_list(after: &Option<hsa_signal_t>) -> (u32, *const hsa_signal_t) {
    after
        .as_ref()
        .map_or((0, ptr::null()), |handle| (1, handle))
}
