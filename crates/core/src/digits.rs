/// A number without its exponent, with every digit: Java writes a small decimal as `1E-10`.
pub fn without_exponent(text: &str) -> Option<String> {
    let Some((number, exponent)) = text.split_once(['e', 'E']) else { return Some(text.to_owned()) };
    let (sign, number) = number.strip_prefix('-').map_or(("", number), |number| ("-", number));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let exponent = isize::from(exponent.parse::<i8>().ok().filter(|_| !whole.is_empty())?);
    let point = whole.len().cast_signed() + exponent;
    let (before, width) = ("0".repeat((1 - point).max(0) as usize), point.max(1) as usize);
    let digits = format!("{:0<width$}", format!("{before}{whole}{fraction}"));
    let (whole, fraction) = digits.split_at_checked(width)?;
    Some(format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_point_moves_and_the_scale_is_kept() {
        let cases = [
            ("1E+3", "1000"),
            ("-1E-3", "-0.001"),
            ("1.250e1", "12.50"),
            ("12.5e-2", "0.125"),
            ("0E-2", "0.00"),
            ("1.5", "1.5"),
        ];
        for (text, expected) in cases {
            assert_eq!(without_exponent(text).as_deref(), Some(expected));
        }
    }
}
