//! Several files as one.

use foldhash::HashMap;

use crate::{Axes, Error, Matrix, Origin, Result};

impl Matrix {
    /// One matrix with the tables of all `parts`, each given with its name for messages.
    ///
    /// The parts need one shape, the same zones in the same order, and different table names.
    /// Lookups are pooled. Where file attributes differ, the first part's stands.
    pub fn combine(mut parts: Vec<(String, Self)>) -> Result<Self> {
        if parts.len() > 1 && parts.iter().any(|(_, part)| !part.tables().is_empty()) {
            // An OMX file with no tables has no shape worth comparing.
            parts.retain(|(_, part)| !part.tables().is_empty() || part.shape().cells() > 0);
        }
        let (first, rest) = parts.split_first().ok_or_else(|| Error::invalid("no files were given"))?;
        if rest.is_empty() {
            return Ok(parts.swap_remove(0).1);
        }
        let (mut axes, mut attrs) = (Axes::clone(first.1.axes()), first.1.attrs().clone());
        let mut origin = Origin { left_out: Vec::new(), ..first.1.origin.clone() };
        let mut homes: HashMap<&str, &str> = HashMap::default();
        for (position, (name, part)) in parts.iter().enumerate() {
            let clash = |other: &str, error: Error| {
                error.within(format_args!("{other} and {name} cannot be opened as one"))
            };
            for (other, earlier) in &parts[..position] {
                earlier.axes().check_same_zones(part.axes()).map_err(|e| clash(other, e))?;
            }
            for table in part.names() {
                if let Some(other) = homes.insert(table, name) {
                    return Err(clash(
                        other,
                        Error::invalid(format_args!("both have a table named {table:?}")),
                    ));
                }
            }
            for lookup in part.axes().lookups() {
                let mut namesakes = parts[..position]
                    .iter()
                    .filter_map(|(other, earlier)| Some((other, earlier.axes().lookup(&lookup.name).ok()?)));
                match namesakes.next() {
                    Some((other, ours)) if !ours.same_values(lookup) => {
                        return Err(clash(
                            other,
                            Error::invalid(format_args!("their lookups named {:?} differ", lookup.name)),
                        ));
                    }
                    None if position > 0 => axes = axes.with_lookup(lookup.clone())?,
                    _ => {}
                }
            }
            for (key, value) in part.attrs() {
                if attrs.entry(key.clone()).or_insert_with(|| value.clone()) != value {
                    origin.left_out.push(format!(
                        "{name}: the file attribute {key:?} is left out, as an earlier file's differs"
                    ));
                }
            }
            origin.left_out.extend(part.origin.left_out.iter().cloned());
            if part.origin.format != origin.format {
                origin.format = "mixed";
            }
        }
        let tables = parts.iter().flat_map(|(_, part)| part.tables().iter().cloned());
        let mut whole = Self::new(axes, tables)?.with_attrs(attrs);
        whole.origin = origin;
        whole.files = parts.iter().flat_map(|(_, part)| part.files.iter().cloned()).collect();
        Ok(whole)
    }
}
