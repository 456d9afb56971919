//! What makes a query faster without changing its rows. Each has a setting, so that this can be checked.

use lakemoor_planner::Rewrites;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shortcuts {
    pub pruning: bool,
    pub column_cache: bool,
    pub join_order: bool,
    pub runtime_filters: bool,
    shared_subqueries: bool,
    early_aggregation: bool,
    operators: bool,
}

impl Shortcuts {
    pub const ALL: Self = Self {
        pruning: true,
        column_cache: true,
        join_order: true,
        runtime_filters: true,
        shared_subqueries: true,
        early_aggregation: true,
        operators: true,
    };

    pub fn by_name(&mut self) -> [(&'static str, &mut bool); 7] {
        [
            ("pruning", &mut self.pruning),
            ("column_cache", &mut self.column_cache),
            ("join_order", &mut self.join_order),
            ("runtime_filters", &mut self.runtime_filters),
            ("shared_subqueries", &mut self.shared_subqueries),
            ("early_aggregation", &mut self.early_aggregation),
            ("operators", &mut self.operators),
        ]
    }

    pub fn named(&mut self, setting: &str) -> Option<&mut bool> {
        self.by_name().into_iter().find(|(name, _)| *name == setting).map(|(_, is_on)| is_on)
    }

    pub fn rewrites(self) -> Rewrites {
        let mut rewrites = Rewrites::default();
        rewrites.shared_subqueries = self.shared_subqueries;
        rewrites.early_aggregation = self.early_aggregation;
        rewrites.operators = self.operators;
        rewrites
    }
}
