//! Works out which targets each kernel is built for, from the call, the installer's variables and the manifest's lists.

use std::sync::Arc;

use kernelfan_model::{ListedBy, Located, TargetSelector, selects};
use rustc_hash::FxHashSet;

use super::Selection;
use crate::{Emit, Error, Manifest, Result, Target, Vendor};

/// The variable in which names such as `Ampere` have PyTorch's meaning.
const PYTORCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";
/// The variable in which a bare number has CMake's meaning: a cubin and PTX.
const CMAKE_VARIABLE: &str = "CUDAARCHS";

/// Targets, each once, in the order in which they were written.
#[derive(Clone)]
pub(super) struct TargetList {
    pub(super) targets: Vec<Arc<Target>>,
    /// It replaces the top-level list, so kernels' own lists are narrowed to it.
    is_narrowing: bool,
    /// The targets that name a GPU, and so accept any code that runs on it.
    gpus: Vec<Target>,
}

/// A kernel's own `targets`.
struct OwnList {
    named: TargetList,
    /// They pick from the list that is being built. The flag is true for a selector with `!`.
    filters: Vec<(bool, TargetSelector)>,
    /// As it was written.
    text: String,
    /// Its NVIDIA targets get PTX, which also runs on later generations.
    is_ptx: bool,
}

/// All the lists of one call.
pub(super) struct TargetLists {
    /// The manifest's top-level list.
    pub(super) top: TargetList,
    /// The list in the first variable in `targets-env` that is set.
    installers: Option<TargetList>,
    /// The list from `-t` or KERNELFAN_TARGETS.
    asked: Option<TargetList>,
    /// For each entry of the manifest.
    own: Vec<Option<OwnList>>,
}

impl TargetLists {
    pub(super) fn new(manifest: &Manifest, selection: &Selection, listed_by: ListedBy) -> Result<Self> {
        let top = TargetList::parse(&manifest.targets, listed_by)?;
        let asked = Some(TargetList::parse(&selection.targets, listed_by)?)
            .filter(|asked| !asked.targets.is_empty())
            .map(|asked| TargetList { is_narrowing: true, ..asked });
        let installers = manifest.installers_targets().filter(|_| asked.is_none());
        let installers = installers
            .map(|(variable, list)| TargetList::of_variable(variable, &list, listed_by))
            .transpose()?;
        let own = manifest.kernels.iter().map(|entry| {
            let emit = entry.settings.emit.as_ref().or(manifest.settings.emit.as_ref());
            let is_ptx = emit.is_some_and(|emit| emit.value == Emit::Ptx);
            entry.targets.as_deref().map(|names| OwnList::parse(names, is_ptx, listed_by)).transpose()
        });
        Ok(Self { top, installers, asked, own: own.collect::<Result<_>>()? })
    }

    /// Whether the call builds only a part of the targets.
    pub(super) fn is_asked(&self) -> bool {
        self.asked.is_some()
    }

    /// The list that is being built.
    pub(super) fn built(&self) -> &TargetList {
        self.asked.as_ref().or(self.installers.as_ref()).unwrap_or(&self.top)
    }

    /// Whether a variable of `targets-env` has replaced the manifest's list.
    pub(super) fn is_installers(&self) -> bool {
        self.installers.is_some()
    }

    /// The list that bundles are made for, whatever part of it the call builds.
    pub(super) fn whole(&self) -> TargetList {
        match &self.asked {
            None => self.built().clone(),
            Some(asked) if self.top.targets.is_empty() => TargetList { is_narrowing: false, ..asked.clone() },
            Some(_) => self.top.clone(),
        }
    }

    /// Every target that any list names.
    pub(super) fn named(&self) -> Vec<Target> {
        let own = self.own.iter().flatten().map(|own| &own.named);
        let lists = [&self.top, self.built()].into_iter().chain(own);
        lists.flat_map(|list| &list.targets).map(|target| (**target).clone()).collect()
    }

    pub(super) fn has_own(&self, entry: usize) -> bool {
        self.own(entry).is_some()
    }

    /// The most targets that a kernel of this entry can have.
    pub(super) fn most(&self, entry: usize) -> usize {
        let built = self.built().targets.len();
        self.own(entry).map_or(built, |own| own.named.targets.len() + if own.picks_any() { built } else { 0 })
    }

    /// What the entry's own list resolves to when `list` is built, with true for the targets that it names itself.
    pub(super) fn of_entry(&self, entry: usize, list: &TargetList) -> Option<Vec<(Arc<Target>, bool)>> {
        let own = self.own(entry)?;
        let verdicts = |target: &Arc<Target>| -> Vec<_> {
            own.filters.iter().map(|(is_negated, filter)| (*is_negated, filter.matches(target))).collect()
        };
        let named = own.named.targets.iter();
        let named = named
            .filter(|target| list.wants(target, own.is_ptx) && !verdicts(target).contains(&(true, true)));
        let picked =
            list.targets.iter().filter(|target| own.picks_any() && selects(verdicts(target).into_iter()));
        let mut folders = FxHashSet::default();
        let all = named.map(|target| (target, true)).chain(picked.map(|target| (target, false)));
        let distinct = all.filter(|(target, _)| folders.insert(target.folder()));
        Some(distinct.map(|(target, is_named)| (target.clone(), is_named)).collect())
    }

    /// Why the kernels of this entry are skipped, if its own list leaves nothing to build.
    pub(super) fn why_skipped(&self, entry: usize) -> Option<String> {
        let (own, built) = (self.own(entry)?, self.built());
        self.of_entry(entry, built)?
            .is_empty()
            .then(|| format!("its `targets` are {}, and this build is for {}", own.text, built.names()))
    }

    fn own(&self, entry: usize) -> Option<&OwnList> {
        self.own.get(entry)?.as_ref()
    }
}

impl TargetList {
    fn parse<'a>(names: impl IntoIterator<Item = &'a Located<String>>, listed_by: ListedBy) -> Result<Self> {
        let mut all = Vec::new();
        for name in names {
            all.extend(
                Target::parse_any(&name.value, listed_by).map_err(|error| error.at(name.place.as_ref()))?,
            );
        }
        let gpus = all.iter().filter(|target| target.is_gpu).cloned().collect();
        Ok(Self { targets: distinct(all), gpus, is_narrowing: false })
    }

    /// An installer names the GPUs that the code must run on.
    fn of_variable(variable: &str, list: &str, listed_by: ListedBy) -> Result<Self> {
        let parse = |name: &str| match Target::of_pytorch(name).filter(|_| variable == PYTORCH_VARIABLE) {
            Some(targets) => Ok(targets),
            None if variable == CMAKE_VARIABLE
                && name.trim_end_matches(['a', 'f']).parse::<u32>().is_ok() =>
            {
                Target::parse_any(name, listed_by)?;
                Target::parse_any(&format!("{name}+PTX"), listed_by)
            }
            None => Target::parse_any(name, listed_by),
        };
        let in_variable = |error: Error| {
            let wrapped = Error::new(format!("{variable}: {}", error.message()));
            error.hint().into_iter().fold(wrapped, Error::with_hint)
        };
        let gpus =
            Target::split(list).into_iter().map(parse).collect::<Result<Vec<_>>>().map_err(in_variable)?;
        Ok(Self { targets: distinct(gpus.concat()), gpus: gpus.concat(), is_narrowing: true })
    }

    /// Whether a target that a kernel names itself is built along with this list.
    fn wants(&self, own: &Target, is_ptx: bool) -> bool {
        let code = if is_ptx && own.vendor() == Vendor::Nvidia { &own.as_ptx() } else { own };
        !self.is_narrowing
            || self.targets.iter().any(|target| target.folder() == own.folder())
            || self.gpus.iter().any(|gpu| code.serves(gpu))
    }

    /// The names, for a message.
    pub(super) fn names(&self) -> String {
        const MOST_NAMED: usize = 8;
        let names: Vec<_> = self.targets.iter().map(|target| target.name()).collect();
        match names.split_at_checked(MOST_NAMED) {
            Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
            _ => names.join(", "),
        }
    }
}

fn distinct(targets: Vec<Target>) -> Vec<Arc<Target>> {
    let mut folders = FxHashSet::default();
    targets.into_iter().filter(|target| folders.insert(target.folder().to_owned())).map(Arc::new).collect()
}

impl OwnList {
    fn parse(names: &[Located<String>], is_ptx: bool, listed_by: ListedBy) -> Result<Self> {
        let (mut named, mut filters) = (Vec::new(), Vec::new());
        for name in names {
            let negated = name.value.strip_prefix('!');
            if negated.is_none() && !TargetSelector::is_pattern(&name.value) {
                named.push(name);
                continue;
            }
            let filter = TargetSelector::parse(negated.unwrap_or(&name.value), listed_by);
            filters.push((negated.is_some(), filter.map_err(|error| error.at(name.place.as_ref()))?));
        }
        let text = names.iter().map(|name| name.value.as_str()).collect::<Vec<_>>().join(", ");
        Ok(Self { named: TargetList::parse(named, listed_by)?, filters, text, is_ptx })
    }

    /// Whether it takes targets from the list that is being built. Beside names, a `!` only takes some of those away.
    fn picks_any(&self) -> bool {
        let has_plain = self.filters.iter().any(|(is_negated, _)| !is_negated);
        has_plain || self.named.targets.is_empty() && !self.filters.is_empty()
    }
}
