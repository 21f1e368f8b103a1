//! Makes the edits that `tests/fixtures/edits.txt` lists, at random. A test and `cargo xtask soak` share this file.

use std::io;
use std::path::Path;

use fastrand::Rng;

const EDITS: &str = include_str!("../fixtures/edits.txt");
/// The folder with the small headers that stand in for CUDA's and HIP's.
pub(crate) const LIGHT_HEADERS: &str = "tests/fixtures/light";

const NVCC: &str = "nvcc -std=c++17 -extended-lambda -I$LIGHT -MD -MF k.d k.cu -o k.o";
const CLANG: &str = "clang++-19 -std=c++17 -nogpuinc -nogpulib -isystem $LIGHT -Wall -Wextra -MD -MF k.d -x hip -c k.cu -o k.o";
const ARCHS: &str = "-gencode arch=compute_75,code=compute_75 -gencode arch=compute_86,code=sm_86";

/// Names, and the shell commands that compile the library. `$LIGHT` is the path of [`LIGHT_HEADERS`].
pub(crate) fn commands() -> [(&'static str, String); 4] {
    [
        ("nvcc-object", format!("{NVCC} {ARCHS} -O2 -c -Xcompiler -Wall,-Wextra")),
        ("nvcc-relocatable", format!("{NVCC} {ARCHS} -dc")),
        ("nvcc-ptx", format!("{NVCC} -arch=sm_75 -ptx")),
        ("clang-object", format!("{CLANG} -O2 --offload-arch=gfx900 --offload-arch=gfx906")),
    ]
}

/// A place in a file, and the texts that may stand there.
struct Place {
    file: &'static str,
    /// Each with whether it draws a message.
    texts: Vec<(String, bool)>,
    now: String,
    /// What stood here before a text that draws a message.
    to_restore: Option<String>,
}

pub(crate) struct Library {
    places: Vec<Place>,
}

impl Library {
    pub(crate) fn new() -> Self {
        let (mut places, mut file) = (Vec::new(), None);
        for paragraph in EDITS.split("\n\n") {
            file = paragraph.strip_prefix("= ").or(file);
            let Some(file) = file.filter(|_| !paragraph.starts_with("= ")) else { continue };
            let mut texts = vec![(String::new(), false)];
            for line in paragraph.lines() {
                match line {
                    "|" | "|!" => texts.push((String::new(), line == "|!")),
                    _ => texts.last_mut().into_iter().for_each(|(text, _)| text.extend([line, "\n"])),
                }
            }
            places.push(Place { file, now: texts[0].0.clone(), texts, to_restore: None });
        }
        Self { places }
    }

    /// Each edit there is, as the numbers of a place and of a text.
    pub(crate) fn edits(&self) -> Vec<(usize, usize)> {
        let of_place =
            |(number, place): (usize, &Place)| (1..place.texts.len()).map(move |text| (number, text));
        self.places.iter().enumerate().flat_map(of_place).collect()
    }

    /// Many edits go back to a place's first text, so that the library does not drift to where all is reached.
    pub(crate) fn random_edit(&self, random: &mut Rng) -> (usize, usize) {
        let is_edited = |at: &usize| self.places[*at].now != self.places[*at].texts[0].0;
        let edited: Vec<_> = (0..self.places.len()).filter(is_edited).collect();
        match random.usize(..edited.len() + 6) {
            back if back < edited.len() => (edited[back], 0),
            _ => random.choice(self.edits()).expect("there are edits"),
        }
    }

    /// Makes one edit, and describes it.
    pub(crate) fn edit(&mut self, (place, text): (usize, usize), random: &mut Rng) -> String {
        for place in &mut self.places {
            place.to_restore.take().into_iter().for_each(|text| place.now = text);
        }
        let place = &mut self.places[place];
        let (text, draws_message) = &place.texts[text];
        let before = std::mem::replace(&mut place.now, text.replace('@', &random.u8(1..=9).to_string()));
        let description = format!("in {}, {before:?} became {:?}", place.file, place.now);
        place.to_restore = draws_message.then_some(before);
        description
    }

    pub(crate) fn write(&self, folder: &Path) -> io::Result<()> {
        self.places.chunk_by(|one, next| one.file == next.file).try_for_each(|places| {
            let text: String = places.iter().map(|place| place.now.as_str()).collect();
            std::fs::write(folder.join(places[0].file), text)
        })
    }
}
