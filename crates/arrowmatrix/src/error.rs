//! The one error type, and the guard that keeps decoders' panics from reaching users.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::{fmt, io};

/// The result of any operation of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that react differently to different causes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The system refused: a missing file, an existing output, a full disk, no memory.
    Io(io::ErrorKind),
    /// A position lies outside its dimension.
    OutOfRange,
    /// No table, lookup or label has that name.
    NotFound,
    /// An argument or an input breaks a rule or a limit.
    Invalid,
    /// Values do not have the type that the operation needs.
    WrongType,
    /// A file is cut short, malformed, or fails its checksums.
    Damaged,
    /// A sound Feather or Parquet file has no `SHAPE`, so it is not a matrix.
    NoShape,
    /// The caller cancelled the work through its [`Progress`](crate::Progress).
    Interrupted,
}

/// A kind, and a one-line message that names the cause.
#[derive(Clone, Debug)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// An error of any kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// An [`ErrorKind::Invalid`] error.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An [`ErrorKind::WrongType`] error.
    pub fn wrong_type(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::WrongType, message)
    }

    /// An [`ErrorKind::Damaged`] error.
    pub fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format_args!("the file is damaged: {cause}"))
    }

    /// An [`ErrorKind::NotFound`] error that suggests the nearest of the names that exist.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let wanted: String = name.to_lowercase().chars().take(200).collect();
        let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&wanted, &other.to_lowercase());
        // Reversed, so that the first of equally near names wins.
        let nearest =
            known.iter().rev().map(|other| (likeness(other), other)).max_by(|a, b| a.0.total_cmp(&b.0));
        let hint = match nearest {
            None => format!("there are no {what}s"),
            Some((likeness, other)) if likeness >= 0.5 => format!("did you mean {other:?}?"),
            Some(_) if known.len() <= 8 => format!("the {what}s are {known:?}"),
            Some(_) => format!("the first of {} {what}s are {:?}", known.len(), &known[..5]),
        };
        Self::new(ErrorKind::NotFound, format_args!("no {what} named {name:?}; {hint}"))
    }

    /// The kind of cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts the place where it happened, such as a file or a table, before the message.
    #[must_use]
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind(), format_args!("{place}: {self}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io(error.kind()), error)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        match error {
            arrow_schema::ArrowError::IoError(_, cause) => cause.into(),
            other => Self::invalid(other),
        }
    }
}

thread_local!(static GUARDED: Cell<bool> = const { Cell::new(false) });

/// Runs another library's decoder on untrusted bytes. If it panics, the result is an
/// [`ErrorKind::Damaged`] error and nothing is printed. Other panics are reported as before.
pub fn guard<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIET: Once = Once::new();
    QUIET.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !GUARDED.get() {
                report(info);
            }
        }));
    });
    let outer = GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    GUARDED.set(outer);
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("malformed data");
        Err(Error::damaged(cause.lines().next().unwrap_or(cause)))
    })
}
