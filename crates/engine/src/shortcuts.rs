//! What makes a query faster without changing its rows. Each has a setting, so that this can be checked.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shortcuts {
    pub pruning: bool,
    pub column_cache: bool,
    pub join_order: bool,
    pub runtime_filters: bool,
}

impl Shortcuts {
    pub const ALL: Self = Self { pruning: true, column_cache: true, join_order: true, runtime_filters: true };

    pub fn named(&mut self, setting: &str) -> Option<&mut bool> {
        Some(match setting {
            "pruning" => &mut self.pruning,
            "column_cache" => &mut self.column_cache,
            "join_order" => &mut self.join_order,
            "runtime_filters" => &mut self.runtime_filters,
            _ => return None,
        })
    }
}
