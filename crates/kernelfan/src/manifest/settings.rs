//! The settings that may stand at the top, in a kernel or in an override, and how layers of them add up.

use std::sync::Arc;
use std::time::Duration;

use kernelfan_inspect::{Budget, Figure};
use kernelfan_model::{Cudart, Emit, Located, check_macro_name, split_flags};

use super::value::Value;
use crate::Result;

const FILE_SIZE: &str = "file-size";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// One layer of settings, or several added up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) include: Vec<String>,
    /// Each with what follows its name on the command line: nothing, or `=` and the value. `None` removes it.
    pub(crate) defines: Vec<(String, Option<String>)>,
    pub(crate) flags: Vec<String>,
    pub(crate) std: Option<String>,
    pub(crate) opt_level: Option<char>,
    pub(crate) debug: Option<bool>,
    pub(crate) strip_unused: Option<bool>,
    pub(crate) incremental: Option<bool>,
    pub(crate) code_object_version: Option<u8>,
    pub(crate) toolchain: Option<Located<String>>,
    pub(crate) emit: Option<Located<Emit>>,
    pub(crate) cudart: Option<Cudart>,
    pub(crate) own_arch_list: Option<bool>,
    pub(crate) share_ptx: Option<bool>,
    pub(crate) specialize: Vec<(String, Vec<String>)>,
    /// Only the call sets this.
    pub(crate) host_target: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) job_memory: Option<u64>,
    pub(crate) optional: Option<bool>,
    pub(crate) drop_failed: Option<bool>,
    pub(crate) skip: Option<bool>,
    /// Units share them, so that a build can tell whether each was checked anywhere.
    pub(crate) budgets: Vec<Arc<Budget>>,
}

impl Settings {
    pub(super) const KEYS: &[&str] = &[
        "include",
        "defines",
        "flags",
        "std",
        "opt-level",
        "debug",
        "strip-unused",
        "incremental",
        "code-object-version",
        "toolchain",
        "emit",
        "cudart",
        "own-arch-list",
        "share-ptx",
        "specialize",
        "timeout",
        "job-memory",
        "optional",
        "drop-failed",
        "skip",
        "budget",
    ];

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Takes `value` if its key is a setting, and says whether it was.
    pub(super) fn read(&mut self, value: &Value) -> Result<bool> {
        const OPT_LEVELS: [(&str, char); 6] =
            [("0", '0'), ("1", '1'), ("2", '2'), ("3", '3'), ("s", 's'), ("z", 'z')];
        const EMITS: [(&str, Emit); 4] = [
            ("device", Emit::Device),
            ("executable", Emit::Executable),
            ("object", Emit::Object),
            ("ptx", Emit::Ptx),
        ];
        match value.key {
            "include" => self.include.extend(value.paths()?.into_iter().map(|path| path.value)),
            "defines" => {
                for define in value.entries()? {
                    check_macro_name(define.key).map_err(|message| define.key_error(message))?;
                    let text = match define.raw.as_bool() {
                        Some(is_set) => is_set.then(String::new),
                        None => Some(format!("={}", define.word()?)),
                    };
                    self.define(define.key, text);
                }
            }
            "flags" => self.flags.extend(split_flags(value.strings()?)),
            "std" => self.std = Some(value.string()?),
            "opt-level" => self.opt_level = Some(value.one_of(&OPT_LEVELS)?),
            "debug" => self.debug = Some(value.boolean()?),
            "strip-unused" => self.strip_unused = Some(value.boolean()?),
            "incremental" => self.incremental = Some(value.boolean()?),
            "code-object-version" => {
                self.code_object_version = Some(value.one_of(&[("4", 4), ("5", 5), ("6", 6)])?)
            }
            "toolchain" => self.toolchain = Some(value.located()?),
            "emit" => self.emit = Some(value.locate(value.one_of(&EMITS)?)),
            "cudart" => self.cudart = Some(value.one_of(&Cudart::NAMES)?),
            "share-ptx" => self.share_ptx = Some(value.boolean()?),
            "specialize" => {
                for constant in value.entries()? {
                    let word = |item: &Value| match (item.raw.as_bool(), item.raw.as_float()) {
                        (Some(truth), _) => Ok(truth.to_string()),
                        (_, Some(number)) => Ok(number.as_str().into()),
                        _ => item.word(),
                    };
                    let values = super::entries::non_empty(&constant, constant.items())?;
                    self.specialize(constant.key, values.iter().map(word).collect::<Result<_>>()?);
                }
            }
            "own-arch-list" => self.own_arch_list = Some(value.boolean()?),
            "timeout" => self.timeout = Some(value.duration()?),
            "job-memory" => self.job_memory = Some(value.size()?),
            "optional" => self.optional = Some(value.boolean()?),
            "drop-failed" => self.drop_failed = Some(value.boolean()?),
            "skip" => self.skip = Some(value.boolean()?),
            "budget" => {
                let mut budget = Budget { place: Some(value.place.clone()), ..Budget::default() };
                for limit in value.entries()? {
                    let keys: Vec<_> =
                        Figure::with_parts().map(Figure::budget_key).chain([FILE_SIZE]).collect();
                    match Figure::with_parts().find(|figure| figure.budget_key() == limit.key) {
                        Some(figure) => budget.limits.push((figure, limit.integer()?)),
                        None if limit.key == FILE_SIZE => budget.file_size = Some(limit.size()?),
                        None => return Err(limit.unknown_key("in `budget`", &[&keys])),
                    }
                }
                self.budgets.push(budget.into());
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(crate) fn define(&mut self, name: &str, text: Option<String>) {
        fn bare(name: &str) -> &str {
            name.split('(').next().unwrap_or(name)
        }
        match self.defines.iter_mut().find(|(known, _)| bare(known) == bare(name)) {
            Some(known) => *known = (name.into(), text),
            None => self.defines.push((name.into(), text)),
        }
    }

    pub(crate) fn specialize(&mut self, constant: &str, mut values: Vec<String>) {
        let mut seen = rustc_hash::FxHashSet::default();
        values.retain(|value| seen.insert(value.clone()));
        self.specialize.retain(|(known, _)| known != constant);
        self.specialize.push((constant.into(), values));
        self.specialize.sort();
    }

    /// Lists append, tables merge by key, and other values replace.
    pub(crate) fn apply(&mut self, layer: &Self) {
        self.include.extend_from_slice(&layer.include);
        self.flags.extend_from_slice(&layer.flags);
        self.budgets.extend_from_slice(&layer.budgets);
        layer.defines.iter().for_each(|(name, text)| self.define(name, text.clone()));
        layer.specialize.iter().for_each(|(constant, values)| self.specialize(constant, values.clone()));
        macro_rules! replace {
            ($($field:ident),*) => { $( if layer.$field.is_some() { self.$field.clone_from(&layer.$field); } )* };
        }
        replace!(
            std,
            opt_level,
            debug,
            strip_unused,
            incremental,
            code_object_version,
            toolchain,
            emit,
            cudart,
            own_arch_list,
            share_ptx,
            host_target,
            timeout,
            job_memory,
            optional,
            drop_failed,
            skip
        );
    }
}
