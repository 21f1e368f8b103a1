//! Reads the table of symbols that LLVM writes after a module of bitcode.

const SYMBOLS_BLOCK: u64 = 25;
const STRINGS_BLOCK: u64 = 23;
/// The table's layout, as LLVM's IRSymtab.h gives it, is the same in these versions.
const VERSIONS: std::ops::RangeInclusive<usize> = 2..=3;
const SYMBOL_SIZE: usize = 24;
const UNDEFINED: usize = 1 << 3;
const ALIAS: usize = 1 << 6;
const GLOBAL: usize = 1 << 10;
const FUNCTION: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    Alias,
    Variable,
}

pub struct BitcodeSymbol<'a> {
    /// Empty for one that has none.
    pub name: &'a str,
    pub kind: SymbolKind,
    pub is_defined: bool,
    pub is_global: bool,
}

/// `None` unless `bitcode` has a whole table of a known version.
pub fn symbols(bitcode: &[u8]) -> Option<Vec<BitcodeSymbol<'_>>> {
    let (table, strings) = (blob(bitcode, SYMBOLS_BLOCK)?, blob(bitcode, STRINGS_BLOCK)?);
    let word = |bytes: &[u8], index: usize| {
        Some(u32::from_le_bytes(*bytes.get(index * 4..)?.first_chunk()?) as usize)
    };
    word(table, 0).filter(|version| VERSIONS.contains(version))?;
    let entries = table.get(word(table, 7)?..)?.get(..word(table, 8)? * SYMBOL_SIZE)?;
    let symbol = |entry: &[u8]| {
        let (name, flags) = (strings.get(word(entry, 2)?..)?.get(..word(entry, 3)?)?, word(entry, 5)?);
        let kind = match (flags & ALIAS, flags & FUNCTION) {
            (0, 0) => SymbolKind::Variable,
            (0, _) => SymbolKind::Function,
            _ => SymbolKind::Alias,
        };
        Some(BitcodeSymbol {
            name: str::from_utf8(name).ok()?,
            kind,
            is_defined: flags & UNDEFINED == 0,
            is_global: flags & GLOBAL != 0,
        })
    };
    entries.chunks(SYMBOL_SIZE).map(symbol).collect()
}

/// The content of the top-level block `wanted`, which has one abbreviation and one record of a blob.
fn blob(bitcode: &[u8], wanted: u64) -> Option<&[u8]> {
    let mut rest = bitcode.strip_prefix(b"BC\xc0\xde")?;
    loop {
        let (heading, after) = rest.split_first_chunk::<8>()?;
        let heading = u64::from_le_bytes(*heading);
        let block;
        (block, rest) = after.split_at_checked((heading >> 32) as usize * 4)?;
        if (heading >> 2) & 0xff == wanted {
            // The abbreviation takes 21 bits and the record's start 3. The length follows, 5 bits in every 6.
            let (mut bits, mut length, mut pieces) = (u64::from_le_bytes(*block.first_chunk()?) >> 24, 0, 0);
            loop {
                length |= (bits as usize & 31) << (5 * pieces);
                pieces += 1;
                if bits & 32 == 0 {
                    return block.get((24 + 6 * pieces as usize).div_ceil(32) * 4..)?.get(..length);
                }
                bits >>= 6;
            }
        }
    }
}
