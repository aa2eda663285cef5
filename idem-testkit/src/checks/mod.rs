//! The body of each [`Check`](crate::Check).

pub(crate) mod calls;
pub(crate) mod purge;
mod race;
pub(crate) mod races;
pub(crate) mod reopening;
pub(crate) mod sequences;
pub(crate) mod table;
