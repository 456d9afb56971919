//! sqlparser's generic dialect, with a bound on its work. After a mistake it reads each enclosing `CASE`, `CAST` or
//! `NOT` again as a name, which doubles the time at each level.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

const LEAST_STEPS: usize = 100_000;
const STEPS_FOR_A_TOKEN: usize = 16;

thread_local! {
    /// A parser borrows its dialect for good, and parses on one thread without a pause.
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
}

#[derive(Debug)]
pub(super) struct Metered(());

impl Metered {
    pub fn for_tokens(count: usize) -> &'static Self {
        STEPS_LEFT.set(LEAST_STEPS + STEPS_FOR_A_TOKEN * count);
        &Self(())
    }

    /// With no steps left, even a success may be a misreading.
    pub fn check() -> Result<(), ParserError> {
        if STEPS_LEFT.get() == 0 { Err(ParserError::RecursionLimitExceeded) } else { Ok(()) }
    }
}

macro_rules! as_generic {
    ($($method:ident)+) => {
        $(fn $method(&self) -> bool { GenericDialect.$method() })+
    };
}

impl Dialect for Metered {
    fn parse_prefix(&self, _: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        STEPS_LEFT.set(STEPS_LEFT.get().saturating_sub(1));
        Self::check().err().map(Err)
    }

    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    fn is_delimited_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_delimited_identifier_start(letter)
    }

    // All that `GenericDialect` overrides. Compare the two when sqlparser is upgraded.
    as_generic! {
        supports_unicode_string_literal supports_partition_by_after_order_by supports_array_join_syntax
        supports_group_by_expr supports_group_by_with_modifier supports_left_associative_joins_without_parens
        supports_connect_by supports_match_recognize supports_pipe_operator supports_start_transaction_modifier
        supports_window_function_null_treatment_arg supports_dictionary_syntax
        supports_window_clause_named_window_reference supports_parenthesized_set_variables
        supports_select_wildcard_except support_map_literal_syntax allow_extract_custom allow_extract_single_quotes
        supports_extract_comma_syntax supports_create_view_comment_syntax supports_parens_around_table_factor
        supports_values_as_table_factor supports_create_index_with_clause supports_explain_with_utility_options
        supports_limit_comma supports_update_order_by supports_from_first_select supports_projection_trailing_commas
        supports_asc_desc_in_column_definition supports_try_convert supports_bitwise_shift_operators
        supports_comment_on supports_load_extension supports_named_fn_args_with_assignment_operator
        supports_struct_literal supports_empty_projections supports_nested_comments supports_multiline_comment_hints
        supports_user_host_grantee supports_string_escape_constant supports_array_typedef_with_brackets
        supports_match_against supports_set_names supports_comma_separated_set_assignments
        supports_filter_during_aggregation supports_select_wildcard_exclude supports_data_type_signed_suffix
        supports_interval_options supports_quote_delimited_string supports_select_wildcard_replace
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_optimize_table supports_install
        supports_detach supports_prewhere supports_with_fill supports_limit_by supports_interpolate supports_settings
        supports_select_format supports_comment_optimizer_hint supports_constraint_keyword_without_name
        supports_key_column_option supports_comma_separated_trim supports_cte_without_as
        supports_select_item_multi_column_alias supports_xml_expressions
    }
}
