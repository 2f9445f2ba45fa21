//! Copies for an observer that times them from the host.

use omprtl_amdgpu::Result;
use omprtl_amdgpu::events::{self, Event};

use super::{Copier, LARGEST_MERGED_PIECE, Piece, Way};

impl Copier {
    /// Makes each large piece a transfer of its own, and all the small ones another.
    #[cold]
    pub(super) fn start_observed(&mut self, way: Way, pieces: &mut Vec<Piece>) -> Result {
        let is_large = |piece: &mut Piece| piece.size > LARGEST_MERGED_PIECE;
        let large: Vec<_> = pieces.extract_if(.., is_large).collect();
        let outcome = (large.into_iter())
            .try_for_each(|piece| self.transfer(way, &mut vec![piece], true))
            // Small uploads have left the program's memory once they are started.
            .and_then(|()| self.transfer(way, pieces, way == Way::Download));
        pieces.clear();
        outcome
    }

    fn transfer(&mut self, way: Way, pieces: &mut Vec<Piece>, waits: bool) -> Result {
        let extents = pieces.iter().map(|piece| piece.device..piece.end());
        let Some(addresses) = extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return Ok(());
        };
        let announce = |is_done| {
            events::emit(&Event::Transfer {
                direction: way.into(),
                addresses: addresses.clone(),
                is_done,
            });
        };
        announce(false);
        self.start_unobserved(way, pieces)?;
        if waits {
            self.wait()?;
        }
        announce(true);
        Ok(())
    }
}
