//! The Python literals that a `.npy` header is written in, in the syntax of Python 2 or 3.
//!
//! The parser reads each character once and limits the nesting, so its time and memory are linear
//! in the length of the text.

use std::fmt::Write;

/// The most brackets inside each other, which bounds the recursion. A nested record takes two.
const DEEPEST_BRACKET: usize = 32;

#[derive(Debug, PartialEq)]
pub(super) enum Literal {
    String(String),
    /// An integer, saturated if it does not fit.
    Integer(i128),
    Bool(bool),
    None,
    /// A tuple or a list.
    Sequence(Vec<Literal>),
    /// The keys and values of a dictionary, in the order of the text.
    Dictionary(Vec<(Literal, Literal)>),
}

impl Literal {
    /// Parses text that holds exactly one literal. The error says what is wrong, in one line.
    pub fn parse(text: &str) -> Result<Literal, String> {
        let mut parser = Parser { rest: text };
        let literal = parser.literal(0)?;
        parser.skip_blanks();
        if parser.rest.is_empty() { Ok(literal) } else { Err(parser.expected("the end")) }
    }

    /// The lengths in a shape such as `(3, 4)`.
    pub fn to_shape(&self) -> Result<Vec<usize>, String> {
        let length = |item: &Literal| match *item {
            Literal::Integer(..0) => Err(damaged("a length is negative")),
            Literal::Integer(length) => usize::try_from(length).map_err(|_| TOO_MANY.into()),
            _ => Err(damaged("a length is not an integer")),
        };
        match self {
            Literal::Sequence(items) => items.iter().map(length).collect(),
            _ => Err(damaged("a shape is not a tuple")),
        }
    }
}

/// The error for a shape whose size overflows.
pub(super) const TOO_MANY: &str = "its shape has too many elements to index";

/// The error for a header that NumPy would not read either.
pub(super) fn damaged(cause: &str) -> String {
    format!("its header is damaged: {cause}")
}

/// `text` as a Python string literal on one line.
pub(super) fn quoted(text: &str) -> String {
    let mut literal = String::from('\'');
    for letter in text.chars() {
        match letter {
            '\'' | '\\' => literal.extend(['\\', letter]),
            // All control characters lie below U+0100.
            _ if letter.is_control() => _ = write!(literal, "\\x{:02x}", u32::from(letter)),
            _ => literal.push(letter),
        }
    }
    literal + "'"
}

struct Parser<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    /// Reads one literal, which lies inside `depth` brackets.
    fn literal(&mut self, depth: usize) -> Result<Literal, String> {
        if depth > DEEPEST_BRACKET {
            return Err("its header nests too deeply".into());
        }
        let item = |parser: &mut Self| parser.literal(depth + 1);
        if self.accept("{") {
            let entry = |parser: &mut Self| {
                let key = item(parser)?;
                if parser.accept(":") {
                    Ok((key, item(parser)?))
                } else {
                    Err(parser.expected("':'"))
                }
            };
            Ok(Literal::Dictionary(self.items("}", entry)?.0))
        } else if self.accept("[") {
            Ok(Literal::Sequence(self.items("]", item)?.0))
        } else if self.accept("(") {
            // Parentheses around one item make a tuple only with a comma.
            Ok(match self.items(")", item)? {
                (mut items, false) if items.len() == 1 => items.remove(0),
                (items, _) => Literal::Sequence(items),
            })
        } else {
            self.scalar()
        }
    }

    /// Reads items between commas up to the `closing` bracket. Also returns whether the last item
    /// has a comma after it.
    fn items<T>(
        &mut self,
        closing: &str,
        item: impl Fn(&mut Self) -> Result<T, String>,
    ) -> Result<(Vec<T>, bool), String> {
        let (mut items, mut has_comma) = (Vec::new(), true);
        while !self.accept(closing) {
            if !has_comma {
                return Err(self.expected(&format!("',' or '{closing}'")));
            }
            items.push(item(self)?);
            has_comma = self.accept(",");
        }
        Ok((items, has_comma))
    }

    /// Reads a string, an integer, `True`, `False` or `None`.
    fn scalar(&mut self) -> Result<Literal, String> {
        let start = Parser { rest: self.rest };
        let sign = [("-", -1), ("+", 1)].into_iter().find(|(sign, _)| self.accept(sign));
        self.skip_blanks();
        let word = self.take_while(|letter| letter.is_ascii_alphanumeric());
        // Python 2 marks long integers as in `4L`, and Unicode strings as in `u'name'`.
        let digits = word.strip_suffix(['L', 'l']).unwrap_or(word);
        match (sign, word) {
            (None, "True") => Ok(Literal::Bool(true)),
            (None, "False") => Ok(Literal::Bool(false)),
            (None, "None") => Ok(Literal::None),
            (None, "" | "u" | "U") if self.rest.starts_with(['\'', '"']) => {
                self.string().map(Literal::String).ok_or_else(|| start.expected("a valid string"))
            }
            _ if !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit()) => {
                let magnitude = digits.parse().unwrap_or(i128::MAX);
                Ok(Literal::Integer(sign.map_or(magnitude, |(_, sign)| sign * magnitude)))
            }
            _ => Err(start.expected("a value")),
        }
    }

    /// Reads a string from its opening quote. `None` if it has no end or a bad escape.
    fn string(&mut self) -> Option<String> {
        let (quote, mut text) = (self.next_char()?, String::new());
        loop {
            match self.next_char()? {
                letter if letter == quote => return Some(text),
                '\n' => return None,
                '\\' if self.rest.starts_with('\n') => _ = self.next_char(),
                '\\' => text.push(self.escape()?),
                letter => text.push(letter),
            }
        }
    }

    /// Reads what follows a backslash in a string, and returns the character that it stands for.
    fn escape(&mut self) -> Option<char> {
        let octal_digits =
            self.rest.bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7')).count();
        if octal_digits > 0 {
            return self.code_point(octal_digits, 8);
        }
        let before = self.rest;
        Some(match self.next_char()? {
            'x' => self.code_point(2, 16)?,
            'u' => self.code_point(4, 16)?,
            'U' => self.code_point(8, 16)?,
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            letter @ ('\\' | '\'' | '"') => letter,
            // Characters by name would need Unicode's table.
            'N' => return None,
            // Python keeps the backslash of an unknown escape.
            _ => {
                self.rest = before;
                '\\'
            }
        })
    }

    /// Reads a character that is given by its number.
    fn code_point(&mut self, digits: usize, radix: u32) -> Option<char> {
        let append = |code: u32, _| Some(code * radix + self.next_char()?.to_digit(radix)?);
        char::from_u32((0..digits).try_fold(0, append)?)
    }

    /// Skips blanks, and then `token` if it comes next.
    fn accept(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Skips white space and comments.
    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with('#') {
            self.take_while(|letter| letter != '\n');
            self.rest = self.rest.trim_start();
        }
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|letter| !is_wanted(letter)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn next_char(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.rest = &self.rest[letter.len_utf8()..];
        Some(letter)
    }

    /// The error for text that does not go on with `what`.
    fn expected(&self, what: &str) -> String {
        let found: String = self.rest.chars().take(12).collect();
        damaged(&format!("expected {what} at {}", quoted(found.trim_end())))
    }
}

#[cfg(test)]
mod tests {
    use super::Literal::{Bool, Dictionary, Integer, Sequence};
    use super::*;

    fn string(text: &str) -> Literal {
        Literal::String(text.into())
    }

    #[test]
    fn spacing_quotes_commas_and_python_2_marks_make_no_difference() {
        let shape = Sequence(vec![Integer(2), Integer(3)]);
        let expected = Ok(Dictionary(vec![(string("a"), Bool(true)), (string("b"), shape)]));
        for text in [
            "{'a': True, 'b': (2, 3), }   \n",
            "{\"a\":True,\"b\":[2,3,]}",
            " {u'a' :\tTrue ,\r\n u\"b\": ( 2L, + 3L , )}\r\n",
            "{'a': (True), # a comment, with '\n 'b': ((2, 3))} # another",
        ] {
            assert_eq!(Literal::parse(text), expected, "{text}");
        }
    }

    #[test]
    fn only_a_comma_makes_a_tuple_of_one() {
        let shape = |text| Literal::parse(text).unwrap().to_shape();
        assert_eq!((shape("(4,)"), shape("()")), (Ok(vec![4]), Ok(vec![])));
        assert!(shape("(4)").unwrap_err().contains("not a tuple"));
        assert!(shape("(-4,)").unwrap_err().contains("negative"));
        assert_eq!(shape(&format!("({},)", "9".repeat(50))), Err(TOO_MANY.into()));
    }

    #[test]
    fn escapes_mean_what_they_do_in_python() {
        let parsed = Literal::parse(r#"'\x41\u03bb\U0001f600\101\0\t\'\"\\\q"é4L'"#);
        assert_eq!(parsed, Ok(string("Aλ😀A\0\t'\"\\\\q\"é4L")));
        let awkward = "it's\\\n\0\u{85}λ";
        assert_eq!(quoted(awkward), r"'it\'s\\\x0a\x00\x85λ'");
    }

    #[test]
    fn bad_text_is_refused_in_one_line() {
        let bad =
            r"|(|(,)|(1 2)|(1,,)|[1)|{1}|{1: }|{}{}|1.5|L|4LL|-|-'a'|true|'a|'\|'\x4'|'\ud800'";
        for text in bad.split('|').chain(["'a\nb'", "!\n\n!"]) {
            let error = Literal::parse(text).unwrap_err();
            assert!(error.contains("damaged") && !error.contains('\n'), "{text}: {error}");
        }
    }

    #[test]
    fn nesting_is_limited() {
        let nested =
            |depth| Literal::parse(&format!("{}1{}", "[".repeat(depth), "]".repeat(depth)));
        assert!(nested(DEEPEST_BRACKET).is_ok());
        assert!(nested(1_000_000).unwrap_err().contains("nests too deeply"));
    }
}
