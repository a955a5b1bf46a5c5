//! Statistics, district summaries and totals.
