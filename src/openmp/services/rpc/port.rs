//! The ports in host memory through which waves talk to the host.
//!
//! Each port has a flag for each side, a header, and a packet for each lane of a wave. The wave owns
//! the packets while the flags are equal, and the host while they differ. A side hands them over by
//! inverting its own flag. Every send of one side is matched by a receive of the other.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::task::Poll;
use std::{array, iter, ptr, slice};

use crate::{Device, MemoryKind, Result};

pub(super) type Packet = [u64; 8];
const PACKET_BYTES: usize = size_of::<Packet>();
/// The mask of the lanes that take part, then the opcode.
const HEADER_WORDS: usize = 2;
/// A client has a lock bit for this many.
const MOST_PORTS: u64 = 4096;

/// In memory: the host's flags, the waves' flags, the headers, the packets.
pub(super) struct Ports {
    pub device: &'static Device,
    address: u64,
    /// Even, which aligns the headers.
    pub count: usize,
    lanes: usize,
}

impl Ports {
    /// A GPU does not promise that a wave advances while another waits for its port, so each wave
    /// that can run at one time gets one.
    pub fn new(device: &'static Device, lanes: usize) -> Result<Self> {
        let count = device.max_waves()?.clamp(1, MOST_PORTS).next_multiple_of(2) as usize;
        let size = count * (8 + 8 * HEADER_WORDS + lanes * PACKET_BYTES);
        let address = device.allocate(size, MemoryKind::Shared)?;
        // SAFETY: the allocation is new, starts with the flags, and is in host memory.
        unsafe { ptr::write_bytes(address as *mut u32, 0, 2 * count) };
        Ok(Self {
            device,
            address,
            count,
            lanes,
        })
    }

    /// What a client holds ahead of its locks: the count, then the addresses of the four arrays.
    pub fn client_words(&self) -> [u64; 5] {
        let (count, start) = (self.count as u64, self.address);
        let packets = self.packet(0, 0).as_ptr() as u64;
        [count, start, start + 4 * count, start + 8 * count, packets]
    }

    /// The host's and the waves'.
    fn flags(&self) -> (&[AtomicU32], &[AtomicU32]) {
        // SAFETY: the allocation starts with both arrays, which the device accesses only atomically.
        let flags = unsafe { slice::from_raw_parts(self.address as *const _, 2 * self.count) };
        flags.split_at(self.count)
    }

    /// The headers, then the packets.
    fn words(&self) -> &[AtomicU64] {
        let start = self.address + 8 * self.count as u64;
        let count = self.count * (HEADER_WORDS + self.lanes * PACKET_BYTES / 8);
        // SAFETY: these words are the rest of the allocation. The flags keep the two sides apart.
        unsafe { slice::from_raw_parts(start as *const _, count) }
    }

    fn packet(&self, port: usize, lane: usize) -> &[AtomicU64] {
        &self.words()[self.count * HEADER_WORDS + (port * self.lanes + lane) * 8..][..8]
    }

    /// Whether the host owns the port's packets.
    pub fn is_waiting(&self, port: usize) -> bool {
        let (host, waves) = self.flags();
        host[port].load(Relaxed) != waves[port].load(Acquire)
    }

    /// The ports that may be waiting.
    pub fn waiting(&self) -> impl Iterator<Item = usize> {
        let (host, waves) = self.flags();
        iter::zip(host, waves)
            .enumerate()
            .filter(|(_, (host, wave))| host.load(Relaxed) != wave.load(Acquire))
            .map(|(port, _)| port)
    }

    pub fn opcode(&self, port: usize) -> u32 {
        self.words()[port * HEADER_WORDS + 1].load(Relaxed) as u32
    }
}

impl Drop for Ports {
    fn drop(&mut self) {
        // After a fault waves may still write here. Freeing fails only after a fork.
        if !self.device.has_failed() {
            let _ = self.device.free(self.address);
        }
    }
}

/// The host's side of one request. Values for the lanes that take part are in their order.
pub(super) struct Port {
    ports: Arc<Ports>,
    index: usize,
    pub opcode: u32,
    mask: u64,
    /// The packets hold what we have already received, and the wave has not got them back.
    has_received: bool,
}

impl Port {
    /// The port must be waiting.
    pub fn open(ports: Arc<Ports>, index: usize) -> Self {
        Self {
            opcode: ports.opcode(index),
            mask: ports.words()[index * HEADER_WORDS].load(Relaxed),
            ports,
            index,
            has_received: false,
        }
    }

    /// Whether the header names some lanes, and none that a wave lacks.
    pub fn has_valid_lanes(&self) -> bool {
        self.mask != 0 && (self.mask.ilog2() as usize) < self.ports.lanes
    }

    fn packets(&self) -> impl Iterator<Item = &[AtomicU64]> {
        let lanes = (0..self.ports.lanes).filter(|lane| self.mask >> lane & 1 != 0);
        lanes.map(|lane| self.ports.packet(self.index, lane))
    }

    fn hand_over(&mut self) {
        let flag = &self.ports.flags().0[self.index];
        flag.store(flag.load(Relaxed) ^ 1, Release);
        self.has_received = false;
    }

    async fn own_packets(&self) {
        poll_fn(|_| match self.ports.is_waiting(self.index) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await
    }

    pub async fn receive(&mut self) -> Vec<Packet> {
        if self.has_received {
            self.hand_over();
        }
        self.own_packets().await;
        self.has_received = true;
        let read = |words: &[AtomicU64]| array::from_fn(|index| words[index].load(Relaxed));
        self.packets().map(read).collect()
    }

    /// Each packet gets as many words as are given for it.
    pub async fn send<const WORDS: usize>(&mut self, packets: &[[u64; WORDS]]) {
        self.own_packets().await;
        for (words, packet) in self.packets().zip(packets) {
            iter::zip(words, packet).for_each(|(word, &value)| word.store(value, Relaxed));
        }
        self.hand_over();
    }

    /// Bytes come after a word with their number, in as many packets as the longest lane needs.
    pub async fn receive_bytes(&mut self) -> Vec<Vec<u8>> {
        let first = self.receive().await;
        let mut lanes = vec![Vec::new(); first.len()];
        let (mut packets, mut skipped) = (first.clone(), 1);
        loop {
            let mut is_complete = true;
            for ((bytes, packet), [length, ..]) in lanes.iter_mut().zip(&packets).zip(&first) {
                let new = packet[skipped..].iter().flat_map(|word| word.to_le_bytes());
                bytes.extend(new.take(*length as usize - bytes.len()));
                is_complete &= bytes.len() == *length as usize;
            }
            if is_complete {
                return lanes;
            }
            (packets, skipped) = (self.receive().await, 0);
        }
    }

    pub async fn send_bytes(&mut self, lanes: &[Vec<u8>]) {
        let framed = |bytes: &Vec<u8>| [&(bytes.len() as u64).to_le_bytes(), &bytes[..]].concat();
        let lanes: Vec<_> = lanes.iter().map(framed).collect();
        let longest = lanes.iter().map(Vec::len).max().unwrap_or_default();
        for start in (0..longest).step_by(PACKET_BYTES) {
            let packet = |bytes: &Vec<u8>| -> Packet {
                let byte = |at: usize| bytes.get(start + at).copied().unwrap_or_default();
                array::from_fn(|word| u64::from_le_bytes(array::from_fn(|at| byte(8 * word + at))))
            };
            let packets: Vec<_> = lanes.iter().map(packet).collect();
            self.send(&packets).await;
        }
    }

    /// A wave can open only a port whose packets it owns.
    pub fn close(mut self) {
        if self.has_received {
            self.hand_over();
        }
    }
}
