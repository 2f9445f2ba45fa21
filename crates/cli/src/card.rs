//! The cards that `--sim` names.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use omprtl_amdgpu::image::TargetId;

/// Cards that go by their product's name, since another has the same processor.
const ALIASES: [(&str, &str); 1] = [("mi300a", "gfx942")];

/// A simulated card: a target ID, perhaps with an alias in the place of its processor.
#[derive(Clone)]
pub struct Card {
    alias: Option<&'static str>,
    pub target: TargetId,
}

impl Card {
    /// Without its features.
    pub fn name(&self) -> &str {
        self.alias.unwrap_or(self.target.processor())
    }

    /// Cards between commas. A stray comma, as a script leaves it, does not matter.
    pub fn parse_list(list: &str) -> Result<Vec<Self>> {
        let mut cards = Vec::new();
        for id in list.split(',').filter(|id| !id.trim().is_empty()) {
            ensure!(
                id.matches("gfx").count() < 2,
                "separate the target IDs in '{id}' with commas"
            );
            cards.push(id.parse()?);
        }
        ensure!(!cards.is_empty(), "name a GPU, such as gfx90a");
        Ok(cards)
    }
}

impl FromStr for Card {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, features) = text.split_at(text.find(':').unwrap_or(text.len()));
        let alias = ALIASES
            .into_iter()
            .find(|(alias, _)| alias.eq_ignore_ascii_case(name.trim()));
        let processor = alias.map_or(name, |(_, processor)| processor);
        Ok(Self {
            alias: alias.map(|(alias, _)| alias),
            target: format!("{processor}{features}").parse()?,
        })
    }
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .target
                .to_string()
                .replacen(self.target.processor(), self.name(), 1),
        )
    }
}
