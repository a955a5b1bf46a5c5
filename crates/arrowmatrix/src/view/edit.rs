//! Adding, replacing, dropping and renaming tables. Writing the view makes the changed file.

use foldhash::{HashMap, HashSet};

use crate::{Axes, Error, Lookup, Matrix, Result, Table};

impl Matrix {
    /// A view with these tables too. One with a name that exists replaces that table, in place.
    pub fn with_tables(&self, tables: impl IntoIterator<Item = Table>) -> Result<Self> {
        let new = Self::new(self.axes().clone(), tables)?;
        let kept = self
            .tables()
            .iter()
            .map(|table| if new.contains(table.name()) { new.table(table.name()) } else { Ok(table) });
        let added = new.tables().iter().filter(|table| !self.contains(table.name())).map(Ok);
        self.view(
            self.axes().clone(),
            kept.chain(added).map(|table| table.cloned()).collect::<Result<Vec<_>>>()?,
        )
    }

    /// A view without these tables.
    pub fn without(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let dropped = names
            .iter()
            .map(|name| self.table(name.as_ref()).map(Table::name))
            .collect::<Result<HashSet<_>>>()?;
        self.view(
            self.axes().clone(),
            self.tables().iter().filter(|table| !dropped.contains(table.name())).cloned(),
        )
    }

    /// A view with tables renamed, each given as its old name and its new one.
    pub fn renamed(&self, names: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self> {
        let mut new_names = HashMap::default();
        for (old, new) in names {
            if new_names.insert(self.table(old.as_ref())?.name(), new.as_ref()).is_some() {
                return Err(Error::invalid(format_args!("table {:?} is renamed twice", old.as_ref())));
            }
        }
        let rename =
            |table: &Table| table.clone().with_name(*new_names.get(table.name()).unwrap_or(&table.name()));
        self.view(self.axes().clone(), self.tables().iter().map(rename))
    }

    /// A view with one more lookup.
    pub fn with_lookup(&self, lookup: Lookup) -> Result<Self> {
        self.view(Axes::clone(self.axes()).with_lookup(lookup)?, self.tables().iter().cloned())
    }

    /// A view with a lookup, `zone`, that numbers the origins and destinations from `first`.
    /// It is refused if the zones have numbers already.
    pub fn with_zones_from(&self, first: i64) -> Result<Self> {
        let (axes, zones) = (self.axes(), self.shape()[0]);
        if self.shape().get(1).is_some_and(|&destinations| destinations != zones) {
            return Err(Error::invalid(format_args!(
                "zones can be numbered only in a square matrix, not {}",
                self.shape()
            )));
        }
        let last =
            first.checked_add(zones as i64).ok_or_else(|| Error::invalid("the zone numbers overflow"))?;
        let numbered =
            Lookup::integers("zone", first..last, (0..self.shape().len().min(2)).collect::<Vec<_>>());
        match axes.lookups_of(0).find(|lookup| lookup.is_index() && lookup.values().data_type().is_integer())
        {
            Some(same) if same.same_values(&numbered) && same.name == numbered.name => Ok(self.clone()),
            Some(other) if !other.same_values(&numbered) => Err(Error::invalid(format_args!(
                "the zones have other numbers already, in lookup {:?}; leave out --zones-from",
                other.name
            ))),
            _ => self.with_lookup(numbered),
        }
    }
}
