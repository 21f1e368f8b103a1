//! Works out which files compiler arguments lead to. It knows few options: any value may be a file, so each is looked
//! for. That finds too much, which costs a `stat`, and never a stale result.

use kernelfan_engine::os::NULL_DEVICE;
use kernelfan_engine::path::{is_absolute, is_bare_name, join, parent};
use kernelfan_engine::{PathState, Probe, SCRATCH};
use rustc_hash::FxHashSet;

const MOST_OPTION_FILES: usize = 256;
const LONGEST_LINKER_SCRIPT: u64 = 64 << 10;
/// Their value is a file, or a list of files, with more arguments in it.
const TAKE_OPTION_FILES: [&str; 3] = ["--config", "--options-file", "-optf"];
/// Their value is a folder from which a driver picks programs or libraries, so its list of names counts.
const TAKE_A_FOLDER: [&str; 10] = [
    "-B",
    "--prefix",
    "-ccbin",
    "--compiler-bindir",
    "-resource-dir",
    "--sysroot",
    "--rocm-path",
    "--hip-path",
    "--config-user-dir",
    "--config-system-dir",
];
/// Their value is a file, and may follow the option with nothing between.
const JOINED_FILES: [&str; 5] = ["-T", "-R", "-include", "-imacros", "-specs"];

/// Arguments, with all that the response and config files among them add.
#[derive(Default)]
pub struct ExpandedFlags {
    pub words: Vec<String>,
    /// Every file that one of the words leads to.
    pub files: Vec<String>,
    /// The places where such a file would be, and none is.
    pub(crate) missing: Vec<String>,
    /// Set if the words lead to more option files than are followed.
    pub(crate) is_incomplete: bool,
    option_files: Vec<String>,
    takes_any_name: bool,
}

impl ExpandedFlags {
    /// For a command that a driver or kernelfan made, where only a value with a dot or a folder in it is a file.
    pub fn new(probe: &mut Probe, words: &[String]) -> Self {
        Self::default().with(probe, words)
    }

    /// For what the user wrote, where a file may have any name.
    pub fn of_user(probe: &mut Probe, words: &[String]) -> Self {
        Self { takes_any_name: true, ..Self::default() }.with(probe, words)
    }

    fn with(mut self, probe: &mut Probe, words: &[String]) -> Self {
        self.add(probe, words, ".");
        let pieces = self.pieces();
        let (folders, names) =
            (values(&pieces, &["-L", "--library-path"]), values(&pieces, &["-l", "--library"]));
        let libraries = folders.iter().flat_map(|folder| library_files(folder, &names)).collect::<Vec<_>>();
        let joined = pieces
            .iter()
            .flat_map(|piece| JOINED_FILES.iter().filter_map(|option| piece.strip_prefix(option)));
        let joined: Vec<_> = joined
            .filter(|name| !name.is_empty() && !name.starts_with(['-', '=']))
            .map(String::from)
            .collect();
        for folder in values(&pieces, &TAKE_A_FOLDER) {
            // The value of `-B` may also be the start of a program's name.
            let listed = if probe.presence(folder) == PathState::Absent { parent(folder) } else { folder };
            probe.list(listed);
        }
        libraries.iter().chain(&joined).for_each(|path| self.look_for(probe, path));
        self.follow_linker_scripts(probe, folders.into_iter().map(Into::into).collect(), &names);
        self
    }

    /// A library such as libc.so may be a script that names others, which the linker then searches for. Its depfile has
    /// those that it found, and not the places where it found none.
    fn follow_linker_scripts(&mut self, probe: &mut Probe, mut folders: Vec<String>, libraries: &[&str]) {
        let mut names: Vec<_> = libraries.iter().map(|name| name.to_string()).collect();
        let (mut seen, mut done) = (FxHashSet::default(), 0);
        while let Some(path) = self.files.get(done).cloned() {
            done += 1;
            let is_small = probe.engine().files().size(&path) <= LONGEST_LINKER_SCRIPT;
            let Some(text) =
                is_small.then(|| probe.read(&path)).flatten().filter(|bytes| !bytes.contains(&0))
            else {
                continue;
            };
            let text = String::from_utf8_lossy(&text);
            let (inputs, searched) = (
                operands(&text, &["INPUT", "GROUP", "AS_NEEDED", "STARTUP"]),
                operands(&text, &["SEARCH_DIR"]),
            );
            if inputs.is_empty() && searched.is_empty() {
                continue;
            }
            let name = |word: &str| word.strip_prefix("-l").map_or(format!(":{word}"), Into::into);
            names.extend(inputs.iter().filter(|word| !is_absolute(word)).map(|word| name(word)));
            folders.extend(searched.into_iter().map(Into::into));
            // A file's name is also tried beside the script, and in the working folder.
            let files = inputs.iter().filter(|word| !word.starts_with("-l"));
            let near = files.flat_map(|file| [join(parent(&path), file), join("", file)]);
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            for place in folders.iter().flat_map(|folder| library_files(folder, &names)).chain(near) {
                if seen.insert(place.clone()) {
                    self.look_for(probe, &place);
                }
            }
        }
    }

    fn add(&mut self, probe: &mut Probe, words: &[String], folder: &str) {
        for (position, word) in words.iter().enumerate().filter(|(_, word)| !word.contains(SCRATCH)) {
            self.words.push(word.clone());
            let previous = position.checked_sub(1).map_or("", |previous| &words[previous]);
            let is_warning = word.starts_with("-W") && !word.contains(',');
            if word.starts_with("-D") || word.starts_with("-U") || previous == "-D" || is_warning {
                continue;
            }
            let listed = TAKE_OPTION_FILES.iter().find_map(|option| {
                if previous == *option {
                    Some(word.as_str())
                } else {
                    word.strip_prefix(option)?.strip_prefix('=')
                }
            });
            for value in possible_values(word) {
                match value.strip_prefix('@').or(listed
                    .filter(|list| *list == value || list.split(',').any(|item| item == value))
                    .map(|_| value))
                {
                    Some(name) => self.add_option_file(probe, name, folder),
                    None if self.takes_any_name || value.contains('.') || !is_bare_name(value) => {
                        self.look_for(probe, value)
                    }
                    None => {}
                }
            }
        }
    }

    fn add_option_file(&mut self, probe: &mut Probe, name: &str, folder: &str) {
        // Tools differ on whether a nested name starts from the file or from the working folder.
        let beside = (folder != "." && !is_absolute(name)).then(|| format!("{folder}/{name}"));
        for path in [name.to_owned()].into_iter().chain(beside) {
            self.is_incomplete |= self.option_files.len() == MOST_OPTION_FILES;
            if self.is_incomplete || self.option_files.contains(&path) {
                continue;
            }
            self.option_files.push(path.clone());
            self.look_for(probe, &path);
            let bytes = probe.read(&path).unwrap_or_default();
            // Clang also reads UTF-16, and a file that is not understood here could name any other.
            self.is_incomplete |= bytes.contains(&0);
            let text = String::from_utf8_lossy(&bytes)
                .replace("<CFGDIR>", parent(&path))
                .replace(['\r', '\u{feff}'], " ");
            // Config files have comments, and response files have none.
            let words = shlex::split(&text.replace('#', "\0"))
                .filter(|_| !text.lines().any(|line| line.trim_start().starts_with('#')));
            let words = words
                .map(|words| words.iter().map(|word| word.replace('\0', "#")).collect())
                .or_else(|| shlex::split(&text));
            self.add(
                probe,
                &words.unwrap_or_else(|| text.split_whitespace().map(Into::into).collect()),
                parent(&path),
            );
        }
    }

    fn look_for(&mut self, probe: &mut Probe, path: &str) {
        match probe.presence(path) {
            _ if path == NULL_DEVICE => {}
            PathState::Folder => {}
            PathState::Absent => self.missing.push(path.into()),
            _ => self.files.push(path.into()),
        }
    }

    /// The words as the programs behind a driver get them: without `-Xlinker` and its like, and with lists taken apart.
    pub fn pieces(&self) -> Vec<String> {
        Self::pieces_of(&self.words)
    }

    pub fn pieces_of<'a>(words: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let (mut pieces, mut is_passed_on) = (Vec::new(), false);
        for word in words {
            let is_carrier = word.starts_with("-X") || word.starts_with("--") && word.contains("-options");
            let list = match word.split_once(['=', ',']) {
                _ if is_passed_on => Some(word.as_str()),
                Some(("-Wl" | "-Wp" | "-Wa", list)) => Some(list),
                Some((_, list)) if is_carrier => Some(list),
                _ => None,
            };
            is_passed_on = list.is_none() && is_carrier;
            match list {
                Some(list) => {
                    // One program splits such a list and another does not, so both readings are kept.
                    let parts: Vec<_> =
                        list.split([',', ' ']).filter(|part| !part.is_empty()).map(String::from).collect();
                    pieces.extend(
                        (parts.len() > 1 && !list.starts_with('-'))
                            .then(|| list.into())
                            .into_iter()
                            .chain(parts),
                    );
                }
                None => pieces.extend((!is_passed_on).then(|| word.clone())),
            }
        }
        pieces
    }

    /// The `-D` and `-include` options, written as directives.
    pub fn preamble(&self) -> String {
        let mut preamble = String::new();
        let pieces = self.pieces();
        let mut words = pieces.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let joined = ["--include=", "--pre-include=", "-include=", "--imacros=", "-include", "-imacros"]
                .iter()
                .find_map(|option| word.strip_prefix(option));
            match (word, joined) {
                ("-include" | "--include" | "-imacros" | "--imacros" | "--pre-include", _) => {
                    preamble += &include(words.next().unwrap_or_default())
                }
                (_, Some(name)) if !name.starts_with('-') => preamble += &include(name),
                ("-finclude-default-header", _) => preamble += &include("opencl-c-base.h"),
                ("-D" | "--define-macro", _) => preamble += &define(words.next().unwrap_or_default()),
                _ => preamble
                    .extend(word.strip_prefix("-D").or(word.strip_prefix("--define-macro=")).map(define)),
            }
        }
        preamble
    }
}

/// The words in the brackets after each of `commands` in a linker script, also in inner brackets.
fn operands<'a>(script: &'a str, commands: &[&str]) -> Vec<&'a str> {
    let rests = commands.iter().flat_map(|command| script.match_indices(command));
    let lists = rests.filter_map(|(at, command)| script[at + command.len()..].trim_start().strip_prefix('('));
    let lists = lists.map(|list| {
        let mut depth = 1;
        let is_end = |char| {
            depth += i32::from(char == '(') - i32::from(char == ')');
            depth == 0
        };
        list.split(is_end).next().unwrap_or_default()
    });
    let words =
        lists.flat_map(|list| list.split(|char: char| char.is_whitespace() || "(),\"".contains(char)));
    words.filter(|word| !word.is_empty() && !commands.contains(word)).collect()
}

/// All of `word` that could name a file: itself, each piece between separators, and the rest after the first ones.
fn possible_values(word: &str) -> Vec<&str> {
    const SEPARATORS: [char; 5] = ['=', ',', ':', ';', ' '];
    let rests = word.match_indices(SEPARATORS).take(3).map(|(at, _)| &word[at + 1..]);
    let items = word.split(['=', ',']).chain(word.split(SEPARATORS));
    let mut values: Vec<_> =
        [word].into_iter().chain(rests).chain(items).map(|value| value.trim_matches('"')).collect();
    values.retain(|value| !value.is_empty() && !value.starts_with('-'));
    values.sort_unstable();
    values.dedup();
    values
}

/// The values of these options, whether they follow as the next word, after `=` or, for a short option, at once.
pub fn values<'a>(pieces: &'a [String], options: &[&str]) -> Vec<&'a str> {
    let value = |position: usize, option: &str| match pieces[position].strip_prefix(option)? {
        "" => pieces.get(position + 1).map(String::as_str),
        rest => rest.strip_prefix('=').or((option.len() == 2).then_some(rest)),
    };
    (0..pieces.len())
        .filter_map(|position| options.iter().find_map(|option| value(position, option)))
        .collect()
}

/// Whether one of clang's `words` gives an option to the host's pass alone, or to some of the devices'.
pub(crate) fn is_for_one_pass(words: &[String]) -> bool {
    words.iter().any(|word| word.starts_with("-Xarch_"))
}

/// The headers and header folders that `flags` name.
pub fn header_paths(flags: &[String]) -> Vec<String> {
    const JOINABLE: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"];
    let pieces = ExpandedFlags::pieces_of(flags);
    let joined =
        pieces.iter().flat_map(|piece| JOINABLE.iter().filter_map(|option| piece.strip_prefix(option)));
    let options =
        [&JOINABLE[..], &["--include-path", "--system-include", "--pre-include", "--include"]].concat();
    let lists = values(&pieces, &options).into_iter().chain(joined);
    lists.flat_map(|list| list.split(',')).map(String::from).collect()
}

/// The files that a linker looks for in `folder`, given `-l` with each of `names`.
pub(crate) fn library_files(folder: &str, names: &[&str]) -> Vec<String> {
    let files = |name: &&str| match name.strip_prefix(':') {
        Some(file) => vec![format!("{folder}/{file}")],
        None => vec![format!("{folder}/lib{name}.so"), format!("{folder}/lib{name}.a")],
    };
    names.iter().flat_map(files).collect()
}

pub fn include(name: &str) -> String {
    format!("#include \"{name}\"\n")
}

/// `NAME=value` as a directive.
pub fn define(text: &str) -> String {
    format!("#define {}\n", text.replacen('=', " ", 1))
}
