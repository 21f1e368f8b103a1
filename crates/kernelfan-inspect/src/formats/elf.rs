//! Parses a 64-bit little-endian ELF file, and checks that it is complete. Vendor-specific contents are read elsewhere.

use object::LittleEndian as Le;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};

use crate::Damage;

pub(crate) struct Elf<'a> {
    /// The file, without whatever follows its last part.
    pub bytes: &'a [u8],
    pub file_type: elf::FileType,
    pub machine: elf::Machine,
    pub abi_version: u8,
    pub flags: u32,
    pub sections: Vec<Section<'a>>,
    table: SectionTable<'a, FileHeader64<Le>>,
}

/// The names that a host object defines for the linker, other than the weak ones, which may be defined twice.
pub fn strong_symbols(bytes: &[u8]) -> Option<std::collections::BTreeSet<String>> {
    let symbols = Elf::parse(bytes, "an object").ok()?.table.symbols(Le, bytes, elf::SHT_SYMTAB).ok()?;
    let strong =
        symbols.iter().filter(|symbol| symbol.st_bind() == elf::STB_GLOBAL && !symbol.is_undefined(Le));
    strong.map(|symbol| Some(String::from_utf8_lossy(symbols.symbol_name(Le, symbol).ok()?).into())).collect()
}

pub(crate) struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub address: u64,
    /// The size in memory, which a section without `data` has too.
    pub size: u64,
    pub flags: u64,
    pub info: u32,
    pub data: &'a [u8],
    header: &'a elf::SectionHeader64<Le>,
}

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub value: u64,
    pub size: u64,
    pub other: u8,
    pub is_function: bool,
    /// The index of its section; 0 when undefined.
    pub section: usize,
}

impl<'a> Elf<'a> {
    /// `kind` names what the file should be, for the error when it is not an ELF file.
    pub(crate) fn parse(bytes: &'a [u8], kind: &'static str) -> Result<Self, Damage> {
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return Err(Damage::WrongKind(kind));
        }
        let header = FileHeader64::<Le>::parse(bytes).map_err(|_| Damage::Broken("ELF header"))?;
        let table = header.sections(Le, bytes).map_err(|_| Damage::Broken("section table"))?;
        let segments = header.program_headers(Le, bytes).map_err(|_| Damage::Broken("segment table"))?;
        let sections = table
            .iter()
            .map(|header| Section::parse(header, &table, bytes))
            .collect::<Option<Vec<_>>>()
            .ok_or(Damage::Broken("sections"))?;

        let headers = [
            (0, size_of_val(header) as u64),
            (header.e_shoff(Le), size_of_val(table.iter().as_slice()) as u64),
            (header.e_phoff(Le), size_of_val(segments) as u64),
        ];
        let end = headers
            .into_iter()
            .chain(sections.iter().map(|section| (section.header.sh_offset(Le), section.data.len() as u64)))
            .chain(segments.iter().map(|segment| segment.file_range(Le)))
            .filter(|&(_, size)| size > 0)
            .fold(0, |end: u64, (start, size)| end.max(start.saturating_add(size)));
        let bytes = usize::try_from(end).ok().and_then(|end| bytes.get(..end));

        Ok(Self {
            bytes: bytes.ok_or(Damage::Broken("segments"))?,
            file_type: header.e_type(Le),
            machine: header.e_machine(Le),
            abi_version: header.e_ident.abi_version,
            flags: header.e_flags(Le).0,
            sections,
            table,
        })
    }

    pub(crate) fn is_for_gpu(&self) -> bool {
        [elf::EM_AMDGPU, elf::EM_CUDA, EM_INTEL_GT].contains(&self.machine)
    }

    pub(crate) fn section(&self, name: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// The bytes from a load address to the end of its section.
    pub(crate) fn at_address(&self, address: u64) -> Option<&'a [u8]> {
        self.sections.iter().filter(|section| section.address != 0).find_map(|section| {
            let offset = usize::try_from(address.checked_sub(section.address)?).ok()?;
            section.data.get(offset..).filter(|rest| !rest.is_empty())
        })
    }

    /// The symbols in the order of their indices. A stripped file still has its dynamic ones.
    pub(crate) fn symbols(&self) -> Result<Vec<Symbol<'a>>, Damage> {
        let read = || {
            let mut table = self.table.symbols(Le, self.bytes, elf::SHT_SYMTAB).ok()?;
            if table.is_empty() {
                table = self.table.symbols(Le, self.bytes, elf::SHT_DYNSYM).ok()?;
            }
            let symbols = table.enumerate().map(|(index, symbol)| {
                Some(Symbol {
                    name: std::str::from_utf8(table.symbol_name(Le, symbol).ok()?).ok()?,
                    value: symbol.st_value(Le),
                    size: symbol.st_size(Le),
                    other: symbol.st_other().0,
                    is_function: symbol.st_type() == elf::STT_FUNC,
                    section: table.symbol_section(Le, symbol, index).ok()?.map_or(0, |section| section.0),
                })
            });
            symbols.collect::<Option<Vec<_>>>()
        };
        read().ok_or(Damage::Broken("symbols"))
    }

    /// The contents of the notes of one owner and type in the named section.
    pub(crate) fn notes(&self, section: &str, owner: &str, kind: u32) -> Result<Vec<&'a [u8]>, Damage> {
        let mut found = Vec::new();
        let Some(section) = self.section(section) else { return Ok(found) };
        let broken = |_| Damage::Broken("notes");
        for note in section.header.notes(Le, self.bytes).map_err(broken)?.into_iter().flatten() {
            let note = note.map_err(broken)?;
            if note.name() == owner.as_bytes() && note.n_type(Le).0 == kind {
                found.push(note.desc());
            }
        }
        Ok(found)
    }
}

const EM_INTEL_GT: elf::Machine = elf::Machine(205);

impl<'a> Section<'a> {
    fn parse(
        header: &'a elf::SectionHeader64<Le>,
        table: &SectionTable<'a, FileHeader64<Le>>,
        bytes: &'a [u8],
    ) -> Option<Self> {
        let name = table.section_name(Le, header).ok()?;
        // A cubin may give device memory a section type of its own, which has no bytes in the file either.
        let is_memory = [&b".nv.shared"[..], b".nv.local", b".nv.merc.nv.shared"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            || name == b".nv.global";
        Some(Self {
            name,
            kind: header.sh_type(Le).0,
            address: header.sh_addr(Le),
            size: header.sh_size(Le),
            flags: header.sh_flags(Le).0,
            info: header.sh_info(Le),
            data: if is_memory { &[] } else { header.data(Le, bytes).ok()? },
            header,
        })
    }
}
