//! The input root: a tree in which paths resolve as they will on the worker.

use std::collections::BTreeMap;

use kernelfan_engine::path::steps;

use crate::grpc::{Blobs, api, digest_of};

#[derive(PartialEq)]
pub(super) enum Node {
    File(api::Digest),
    Program(api::Digest),
    /// A file whose content does not matter.
    Stub,
    /// A second name for the file with this content at this place.
    Alias(api::Digest, TreePath),
    /// A symbolic link to this place.
    Link(TreePath),
    Folder(Tree),
    /// A folder that has been encoded before, and has no link that leads out of it.
    Encoded(api::Digest),
}

/// The names that lead from the root to a node.
pub(super) type TreePath = Vec<String>;

#[derive(Default, PartialEq)]
pub(super) struct Tree(BTreeMap<String, Node>);

/// How many levels the `..` in `path` lead above the folder in which it starts.
pub(super) fn levels_above(path: &str) -> usize {
    let heights = steps(path).scan(0, |height, step| {
        *height += if step == ".." { 1 } else { -1 };
        Some(*height)
    });
    heights.fold(0, isize::max).unsigned_abs()
}

impl Tree {
    /// Adds `node`, and every folder that `path` passes through. `None` if something else is in the way.
    pub(super) fn insert(&mut self, path: &str, node: Node) -> Option<TreePath> {
        let mut place = TreePath::new();
        for step in steps(path) {
            if step == ".." {
                self.folder(&place)?;
                place.pop()?;
            } else {
                place.push(step.into());
            }
        }
        if matches!(node, Node::Folder(_)) {
            self.folder(&place)?;
            return Some(place);
        }
        let (name, parents) = place.split_last()?;
        let entries = &mut self.folder(parents)?.0;
        match (entries.get(name), &node) {
            (Some(Node::Folder(_)), _) => return None,
            (None | Some(Node::Stub), _) => drop(entries.insert(name.clone(), node)),
            (Some(Node::File(old) | Node::Alias(old, _)), Node::File(new) | Node::Alias(new, _))
                if old != new =>
            {
                return None;
            }
            _ => {}
        }
        Some(place)
    }

    fn folder(&mut self, place: &[String]) -> Option<&mut Self> {
        place.iter().try_fold(self, |tree, name| {
            match tree.0.entry(name.clone()).or_insert_with(|| Node::Folder(Self::default())) {
                Node::Folder(tree) => Some(tree),
                _ => None,
            }
        })
    }

    /// Whether the worker will find anything at `path`.
    pub(super) fn has(&self, path: &str) -> bool {
        let (mut trail, mut steps) = (vec![self], steps(path));
        while let (Some(step), Some(tree)) = (steps.next(), trail.last()) {
            match tree.0.get(step) {
                _ if step == ".." => drop(trail.pop()),
                Some(Node::Folder(tree)) => trail.push(tree),
                Some(_) => return steps.next().is_none(),
                None => return false,
            }
        }
        true
    }

    /// Adds a message for each folder to `blobs`. This one lies `depth` folders below the root.
    pub(super) fn encode(self, depth: usize, blobs: &mut Blobs) -> api::Digest {
        let mut folder = api::Directory::default();
        let entry = |name, digest| api::Node { name, digest: Some(digest), is_executable: false };
        for (name, node) in self.0 {
            match node {
                Node::File(digest) => folder.files.push(entry(name, digest)),
                Node::Program(digest) => {
                    folder.files.push(api::Node { is_executable: true, ..entry(name, digest) })
                }
                Node::Stub => folder.files.push(entry(name, digest_of(&[]))),
                Node::Alias(_, place) | Node::Link(place) => {
                    let target = "../".repeat(depth) + &place.join("/");
                    folder.symlinks.push(api::SymlinkNode { name, target });
                }
                Node::Folder(tree) => folder.directories.push(entry(name, tree.encode(depth + 1, blobs))),
                Node::Encoded(digest) => folder.directories.push(entry(name, digest)),
            }
        }
        blobs.add_message(&folder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_on_a_file_system() {
        let (mut tree, file) = (Tree::default(), |text: &str| Node::File(digest_of(text.as_bytes())));
        assert_eq!(tree.insert("a/b/.././c", file("one")), Some(vec!["a".into(), "c".into()]));
        assert!(tree.has("a/b") && tree.has("a/b/../c") && !tree.has("a/x/../c") && !tree.has("a/c/d"));
        assert!(tree.insert("a/c", Node::Stub).is_some() && tree.insert("a/c", file("one")).is_some());
        for path in ["a/c", "a/c/d", "a/b", "../e"] {
            assert_eq!(tree.insert(path, file("two")), None, "{path}");
        }
        assert_eq!(["a/../b", "../a/../../b", "./.."].map(levels_above), [0, 2, 1]);
    }
}
