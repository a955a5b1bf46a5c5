//! Reading HDF5 attributes, with their values unaltered.

use arrowmatrix::{Attr, Attrs, Result};
use rust_hdf5::{DatatypeMessage as Type, H5Attribute, Hdf5Error};

use super::element::text_or_bytes;
use super::{Dataset, Element, File, attempt};

impl File {
    /// A dataset's attributes. Those that cannot be held go in `left_out`, with the reason.
    pub fn attrs(&self, dataset: &Dataset, left_out: &mut Vec<(String, String)>) -> Result<Attrs> {
        let dataset = &dataset.library;
        self.read_attrs(attempt(|| dataset.attr_names())?, |name| dataset.attr(name), left_out)
    }

    pub(super) fn read_attrs(
        &self,
        names: Vec<String>,
        open: impl Fn(&str) -> rust_hdf5::Result<H5Attribute>,
        left_out: &mut Vec<(String, String)>,
    ) -> Result<Attrs> {
        let mut attrs = Attrs::new();
        for name in names {
            let typed = attempt(|| match open(&name) {
                Ok(attr) => attr.datatype().map(|stored| Element::of(&stored).map(|element| (attr, element))),
                Err(Hdf5Error::Unsupported(reason)) => Ok(Err(reason)),
                Err(other) => Err(other),
            })?;
            match typed {
                Ok((attr, element)) => {
                    let value = self.value(&attr, &element);
                    attrs.insert(
                        name.clone(),
                        value.map_err(|e| e.within(format_args!("attribute {name:?}")))?,
                    );
                }
                Err(reason) => left_out.push((name, reason)),
            }
        }
        Ok(attrs)
    }

    fn value(&self, attr: &H5Attribute, element: &Element) -> Result<Attr> {
        let shape: Vec<usize> = attempt(|| attr.shape())?.iter().map(|&n| n as usize).collect();
        let stored = if attempt(|| attr.is_null())? { Vec::new() } else { attempt(|| attr.read_raw())? };
        let values = match element {
            Element::VariableText if stored.is_empty() => text_or_bytes(Vec::new()),
            Element::VariableText => {
                let strings = match attempt(|| attr.read_strings()) {
                    Ok(text) => text.into_iter().map(String::into_bytes).collect(),
                    Err(_) => self.heap_strings(&stored, shape.iter().product())?,
                };
                text_or_bytes(strings.iter().map(Vec::as_slice).collect())
            }
            _ => element.stored_array(&stored)?,
        };
        let mut value = Attr::new(values, shape)?;
        if let Element::FixedText { width, .. } = element {
            value.text_width = Some(*width);
        }
        value.ascii = matches!(
            attempt(|| attr.datatype())?,
            Type::FixedString { charset: 0, .. } | Type::VarLenString { charset: 0, .. }
        );
        Ok(value)
    }
}
