//! The one way that values are hashed. Ids and fingerprints are stored, so it must never change.

use sha2::{Digest, Sha256};

/// A SHA-256 over length-prefixed parts, so that no two lists of parts share an input.
pub(crate) struct PartHasher(Sha256);

impl PartHasher {
    pub(crate) fn new(label: &str) -> Self {
        let mut hasher = Self(Sha256::new());
        hasher.part(label);
        hasher
    }

    /// Writes a length or a count: one byte below 255, else 255 and eight bytes, big-endian.
    #[inline]
    pub(crate) fn count(&mut self, count: usize) -> &mut Self {
        match u8::try_from(count) {
            Ok(small) if small < u8::MAX => self.0.update([small]),
            _ => {
                self.0.update([u8::MAX]);
                self.0.update((count as u64).to_be_bytes());
            }
        }
        self
    }

    pub(crate) fn part(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.count(part.as_ref().len()).0.update(part);
        self
    }

    pub(crate) fn finish(self) -> [u8; 32] {
        self.0.finalize().into()
    }
}
