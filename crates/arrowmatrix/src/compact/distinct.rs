//! Numbering distinct values, as far as 16-bit keys go.

use std::hash::Hash;

use foldhash::HashMap;

/// Values by their bits, numbered in the order in which they came.
#[derive(Default)]
pub(crate) struct Distinct<W> {
    keys: HashMap<W, u16>,
    values: Vec<W>,
}

impl<W: Copy + Eq + Hash> Distinct<W> {
    pub fn values(&self) -> &[W] {
        &self.values
    }

    /// Sets each word's key, and numbers the new ones. Gives `None` once the keys run out.
    pub fn number(&mut self, words: &[W], keys: &mut [u16]) -> Option<()> {
        each_key(words, keys, |word| self.keys.get(&word).copied().or_else(|| self.add(word)))
    }

    /// Sets each word's key. Gives `None` if a word has none.
    pub fn find(&self, words: &[W], keys: &mut [u16]) -> Option<()> {
        each_key(words, keys, |word| self.keys.get(&word).copied())
    }

    #[cold]
    fn add(&mut self, word: W) -> Option<u16> {
        let key = self.values.len().try_into().ok()?;
        self.values.push(word);
        self.keys.insert(word, key);
        Some(key)
    }
}

/// Skims have long runs of one value, and those need one look-up for each 16 cells.
#[inline(always)]
fn each_key<W: Copy + Eq>(
    words: &[W],
    keys: &mut [u16],
    mut key: impl FnMut(W) -> Option<u16>,
) -> Option<()> {
    for (words, keys) in words.chunks(16).zip(keys.chunks_mut(16)) {
        if words.len() == 16 && words.iter().fold(true, |same, &word| same & (word == words[0])) {
            keys.fill(key(words[0])?);
        } else {
            for (&word, place) in words.iter().zip(keys) {
                *place = key(word)?;
            }
        }
    }
    Some(())
}
