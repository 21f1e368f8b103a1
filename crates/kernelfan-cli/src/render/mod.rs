//! Results as text for people and for CI systems.

pub(crate) mod conclusion;
pub(crate) mod figures;
pub(crate) mod findings;
pub(crate) mod github;
pub(crate) mod graph;
pub(crate) mod junit;
pub(crate) mod live;
pub(crate) mod markup;
pub(crate) mod progress;
pub(crate) mod table;
pub(crate) mod terminal;
pub(crate) mod workflow_commands;
