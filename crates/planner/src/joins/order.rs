//! Which parts of a join graph to join when. All orders are compared where the parts are few enough.

use itertools::Itertools;

use super::estimate::joint_domain;

/// Beyond this many parts, the pair with the smallest result is joined first.
const MAX_ENUMERATED: usize = 9;
/// What a row costs in a hash table, where a row of a result costs 1.
const BUILD_COST: f64 = 3.0;

/// Some of the inputs as a bit mask, and the rows that they give when joined.
pub type Joined = (u64, f64);

pub struct Sizes {
    /// For each set of equal keys, how many values they have, and the inputs that they are in.
    pub classes: Vec<(f64, u64)>,
    /// Each input's rows before any filter.
    pub tables: Vec<f64>,
}

/// The cheapest way to join a set of parts.
#[derive(Clone, Copy)]
struct Best {
    joined: Joined,
    cost: f64,
    /// One of the two subsets that are joined last.
    half: usize,
}

impl Sizes {
    /// `None` if no equality connects them.
    pub fn rows(&self, a: Joined, b: Joined) -> Option<f64> {
        let shared = self.classes.iter().filter(|(_, inputs)| inputs & a.0 != 0 && inputs & b.0 != 0);
        let with_all = shared.clone().map(|(_, inputs)| *inputs).reduce(|all, inputs| all & inputs)?;
        let tables = self.tables.iter().enumerate().filter(|(at, _)| with_all >> at & 1 == 1);
        let table_rows = tables.map(|(_, rows)| *rows).fold(f64::MAX, f64::min);
        Some((a.1 * b.1 / joint_domain(shared.map(|(domain, _)| *domain), table_rows)).max(1.0))
    }

    /// The next pairs to join, by their inputs. There are none if the parts are not connected.
    pub fn next_steps(&self, parts: &[Joined]) -> Vec<(u64, u64)> {
        if parts.len() > MAX_ENUMERATED {
            let pairs = parts.iter().enumerate().flat_map(|(at, a)| parts[..at].iter().map(move |b| (a, b)));
            let sized = pairs.filter_map(|(a, b)| Some((self.rows(*a, *b)?, (b.0, a.0))));
            return sized.min_by(|x, y| x.0.total_cmp(&y.0)).map(|(_, step)| step).into_iter().collect();
        }
        let mut best: Vec<Option<Best>> = vec![None; 1 << parts.len()];
        for set in 1..best.len() {
            if set.is_power_of_two() {
                best[set] = Some(Best { joined: parts[set.ilog2() as usize], cost: 0.0, half: 0 });
                continue;
            }
            let subsets = std::iter::successors(Some(set), |half| Some((half - 1) & set)).skip(1);
            let ways = subsets.take_while(|half| *half > set ^ half).filter_map(|half| {
                let (a, b) = (best[half]?, best[set ^ half]?);
                let rows = self.rows(a.joined, b.joined)?;
                let cost = a.cost + b.cost + rows + BUILD_COST * a.joined.1.min(b.joined.1);
                Some(Best { joined: (a.joined.0 | b.joined.0, rows), cost, half })
            });
            best[set] = ways.min_by(|x, y| x.cost.total_cmp(&y.cost));
        }
        let (mut steps, mut sets) = (Vec::new(), vec![best.len() - 1]);
        while let Some(set) = sets.pop() {
            if let Some(Best { half: half @ 1.., .. }) = best[set] {
                steps.extend(best[set ^ half].zip(best[half]).map(|(a, b)| (a.joined.0, b.joined.0)));
                sets.extend([half, set ^ half]);
            }
        }
        steps.into_iter().rev().collect_vec()
    }
}
