/// Cuts text into statements as it arrives, looking at each byte once. It knows the tokenizer's quotes and comments.
#[derive(Default)]
pub struct Splitter {
    text: String,
    /// Where the statement in progress starts, and how far it has been read.
    start: usize,
    read: usize,
    /// Whether it has anything but spaces and comments.
    has_content: bool,
    inside: Inside,
    /// The line on which it starts, from 0.
    line: usize,
}

#[derive(Default, PartialEq)]
enum Inside {
    #[default]
    Code,
    /// Until this text.
    Quote(String),
    /// `E'...'`, in which a backslash escapes.
    EscapedText,
    LineComment,
    /// They nest.
    BlockComments(usize),
}

impl Splitter {
    pub fn push(&mut self, text: &str) {
        self.text.drain(..self.start);
        (self.read, self.start) = (self.read - self.start, 0);
        self.text.push_str(text);
    }

    /// The next whole statement without its semicolon, and the line on which its text starts.
    pub fn next_statement(&mut self) -> Option<(String, usize)> {
        while let Some(&byte) = self.text.as_bytes().get(self.read) {
            if byte == b';' && self.inside == Inside::Code {
                let statement = self.take(self.read);
                (self.start, self.read) = (self.read + 1, self.read + 1);
                if statement.is_some() {
                    return statement;
                }
            } else {
                self.read += self.step()?;
            }
        }
        None
    }

    /// At the end of the input: what is left without a semicolon.
    pub fn finish(mut self) -> Option<(String, usize)> {
        self.has_content = self.is_unfinished();
        self.take(self.text.len())
    }

    /// Once [`Self::next_statement`] has returned `None`: whether another statement has been begun.
    pub fn is_unfinished(&self) -> bool {
        self.has_content
            || matches!(self.inside, Inside::BlockComments(_)) && !self.text.ends_with("*/")
            || (self.inside == Inside::Code && self.read < self.text.len())
    }

    fn take(&mut self, end: usize) -> Option<(String, usize)> {
        let whole = &self.text[self.start..end];
        let text = whole.trim_start();
        let line = self.line + whole[..whole.len() - text.len()].matches('\n').count();
        self.line += whole.matches('\n').count();
        std::mem::take(&mut self.has_content).then(|| (text.trim_end().to_owned(), line + 1))
    }

    /// Reads one piece and returns its length, or `None` if that takes text that has not come yet.
    fn step(&mut self) -> Option<usize> {
        let (before, rest) = self.text.as_bytes().split_at(self.read);
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte == b'$' || !byte.is_ascii();
        let (inside, length) = match (&self.inside, rest) {
            (Inside::Code | Inside::BlockComments(_), [b'-' | b'/'])
            | (Inside::BlockComments(_), [b'*'])
            | (Inside::EscapedText, [b'\\' | b'\'']) => return None,
            (Inside::Code, [b'-', b'-', ..]) => (Inside::LineComment, 2),
            (Inside::Code, [b'/', b'*', ..]) => (Inside::BlockComments(1), 2),
            (Inside::Code, [first, after @ ..]) => {
                self.has_content |= !first.is_ascii_whitespace();
                match first {
                    b'\'' if matches!(before, [.., b'e' | b'E']) && !before.iter().nth_back(1).is_some_and(is_word) => {
                        (Inside::EscapedText, 1)
                    }
                    b'\'' | b'"' | b'`' => (Inside::Quote(char::from(*first).into()), 1),
                    b'$' if !before.last().is_some_and(is_word) => {
                        let tag = after.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
                        if after[tag] != b'$' {
                            return Some(1);
                        }
                        (Inside::Quote(self.text[self.read..self.read + tag + 2].to_owned()), tag + 2)
                    }
                    _ => return Some(1),
                }
            }
            (Inside::Quote(end), _) if rest.starts_with(end.as_bytes()) => (Inside::Code, end.len()),
            (Inside::Quote(end), _) if end.as_bytes().starts_with(rest) => return None,
            (Inside::EscapedText, [b'\\', _, ..] | [b'\'', b'\'', ..]) => return Some(2),
            (Inside::EscapedText, [b'\'', ..]) | (Inside::LineComment, [b'\n', ..]) => (Inside::Code, 1),
            (Inside::BlockComments(depth), [b'/', b'*', ..]) => (Inside::BlockComments(depth + 1), 2),
            (Inside::BlockComments(1), [b'*', b'/', ..]) => (Inside::Code, 2),
            (Inside::BlockComments(depth), [b'*', b'/', ..]) => (Inside::BlockComments(depth - 1), 2),
            _ => return Some(1),
        };
        self.inside = inside;
        Some(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_are_the_same_however_the_text_is_cut() {
        let text = "select ';''é' -- ;\n; ;\n/* ; /* ; */ ; */ select \"a;\", $x$;$x$, E'\\';''', t$a;\n\n select 1 - 1; -- end";
        let expected = [
            ("select ';''é' -- ;", 1),
            ("/* ; /* ; */ ; */ select \"a;\", $x$;$x$, E'\\';''', t$a", 3),
            ("select 1 - 1", 5),
        ];
        for size in 1..=text.len() {
            let (mut splitter, mut statements) = (Splitter::default(), Vec::new());
            for piece in text.chars().collect::<Vec<_>>().chunks(size) {
                splitter.push(&String::from_iter(piece));
                statements.extend(std::iter::from_fn(|| splitter.next_statement()));
            }
            statements.extend(splitter.finish());
            assert_eq!(statements, expected.map(|(text, line)| (text.to_owned(), line)), "in pieces of {size}");
        }
    }
}
