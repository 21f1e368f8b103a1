//! Digests of a build's settings, by which `package --from` knows whether several reports belong together.
//!
//! A unit's own command cannot show this, since overrides rightly make the commands of one build differ. What may
//! differ between the machines of one build is left out: folders, time limits, memory, toolchains' paths, comments.

use std::collections::BTreeMap;
use std::path::Path;

use kernelfan_engine::{Key, path};
use kernelfan_model::{Located, from_root};

use super::Build;
use crate::manifest::Settings;
use crate::report::SHARDED_SELECTION;

impl Build {
    /// Each digest is keyed by the name that error messages use for it.
    pub(super) fn settings_digests(&self, root: &Path) -> BTreeMap<String, String> {
        let (manifest, mut selection) = (&self.manifest, self.selection().unwrap_or_default());
        selection.settings.defines.sort();
        let mut layers = with_settings(Key::new("manifest"), &manifest.settings, root);
        for kernel in &manifest.kernels {
            layers = with_settings(layers, &kernel.settings, root)
                .list(kernel.languages.iter().map(|it| it.name()));
            layers = layers.part(format!("{:?}", kernel.variants));
        }
        for rule in &manifest.overrides {
            layers = with_settings(layers, &rule.settings, root)
                .list(values(&rule.targets))
                .list(values(&rule.kernels));
            layers = layers.list(rule.languages.iter().map(|language| language.name()));
            layers = layers.list(rule.variants.iter().map(|variants| format!("{:?}", variants.value)));
        }
        let name = manifest.path.as_ref().and_then(|path| path.file_name());
        let name = name.map_or("the manifest".into(), |name| name.to_string_lossy());
        let mut keys = vec![
            ("-D or -I options".into(), with_settings(Key::new("call"), &selection.settings, root)),
            (format!("settings in {name}"), layers),
        ];
        if selection.shard.is_some() {
            let targets = if selection.targets.is_empty() { &manifest.targets } else { &selection.targets };
            let key = Key::new("selection").list(values(targets)).list(values(&selection.kernels));
            let installers = manifest.installers_targets().filter(|_| selection.targets.is_empty());
            let key = installers.into_iter().fold(key, |key, (_, list)| key.part(list));
            let key = manifest
                .kernels
                .iter()
                .fold(key, |key, kernel| key.list(values(kernel.targets.as_deref().unwrap_or_default())));
            keys.push((SHARDED_SELECTION.into(), key));
        }
        keys.into_iter().map(|(subject, key)| (subject, key.finish().to_string())).collect()
    }
}

fn values(list: &[Located<String>]) -> impl Iterator<Item = &String> {
    list.iter().map(|item| &item.value)
}

fn with_settings(key: Key, settings: &Settings, root: &Path) -> Key {
    let Settings {
        include, defines, flags, std, opt_level, debug, strip_unused, code_object_version, ..
    } = settings;
    // A folder outside the project may lie anywhere on another machine. Its headers are among the system inputs.
    let include = include.iter().map(|folder| from_root(root, folder.as_ref()));
    let include = include.map(|folder| if path::is_absolute(&folder) { String::new() } else { folder });
    let toolchain = settings.toolchain.as_ref().map(|name| &name.value);
    let emit = settings.emit.as_ref().map(|emit| emit.value);
    let rest = (std, opt_level, debug, strip_unused, code_object_version, toolchain, emit, settings.skip);
    key.list(include).list(flags).part(format!("{defines:?} {rest:?}"))
}
