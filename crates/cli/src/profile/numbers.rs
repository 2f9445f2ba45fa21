//! Numbers as people read them.

/// To three figures, such as 512, 4.10k or 67.1M.
pub fn count(count: u64) -> String {
    if count < 1000 {
        return count.to_string();
    }
    let (mut value, mut prefixes) = (count as f64 / 1e3, "kMGTPE");
    while value >= 999.5 {
        (value, prefixes) = (value / 1e3, &prefixes[1..]);
    }
    format!("{}{}", figures(value), &prefixes[..1])
}

/// Three significant figures of a number from 1 up, and two of a smaller one.
pub fn figures(value: f64) -> String {
    let decimals = match value {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 1 + (-value.log10()).ceil() as usize,
    };
    format!("{value:.decimals$}")
}

pub fn percent(share: f64) -> String {
    match 100.0 * share {
        small if small > 0.0 && small < 0.5 => "<1%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

pub fn times(factor: f64) -> String {
    format!("{factor:.1}x")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_to_the_next_prefix() {
        assert_eq!(
            [0, 999, 1000, 9996, 999_499, 999_500, u64::MAX].map(count),
            ["0", "999", "1.00k", "10.0k", "999k", "1.00M", "18.4E"]
        );
        assert_eq!([0.0, 0.0123, 0.5].map(figures), ["0", "0.012", "0.50"]);
        assert_eq!([0.0, 0.001, 0.996].map(percent), ["0%", "<1%", "100%"]);
    }
}
