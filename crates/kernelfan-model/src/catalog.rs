//! The GPUs that kernelfan knows by name, read from the tables in `catalog/`. No compiler is needed.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

const TABLES: [(Vendor, &str); 5] = [
    (Vendor::Amd, include_str!("../catalog/amd.tsv")),
    (Vendor::Nvidia, include_str!("../catalog/nvidia.tsv")),
    (Vendor::Intel, include_str!("../catalog/intel.tsv")),
    (Vendor::Khronos, "spirv64\tspirv64\tSPIR-V\t-\t-\t-\t-\t-"),
    (Vendor::Vulkan, include_str!("../catalog/vulkan.tsv")),
];
const GROUPS: &str = include_str!("../catalog/groups.tsv");
/// Other tools' names for lists of archs.
const OTHERS_NAMES: [(Vendor, &str); 2] = [
    (Vendor::Amd, include_str!("../catalog/families.tsv")),
    (Vendor::Nvidia, include_str!("../catalog/pytorch.tsv")),
];

/// Words that people leave out of a product's name, each with the vendor that it belongs to.
const OPTIONAL_WORDS: [(&str, Option<Vendor>); 10] = [
    ("amd", Some(Vendor::Amd)),
    ("ati", Some(Vendor::Amd)),
    ("radeon", Some(Vendor::Amd)),
    ("instinct", Some(Vendor::Amd)),
    ("nvidia", Some(Vendor::Nvidia)),
    ("geforce", Some(Vendor::Nvidia)),
    ("tesla", Some(Vendor::Nvidia)),
    ("intel", Some(Vendor::Intel)),
    ("series", None),
    ("graphics", None),
];
/// Brands that stay in a product's name, since they tell it from others.
const PRODUCT_LINES: [(&str, Vendor); 5] = [
    ("firepro", Vendor::Amd),
    ("quadro", Vendor::Nvidia),
    ("jetson", Vendor::Nvidia),
    ("arc", Vendor::Intel),
    ("iris", Vendor::Intel),
];

static GPUS: LazyLock<Vec<Gpu>> = LazyLock::new(|| {
    let rows = TABLES.iter().flat_map(|&(vendor, table)| rows(table).map(move |row| (vendor, row)));
    rows.map(|(vendor, row)| {
        let mut cells = row.split('\t');
        Gpu {
            vendor,
            cells: std::array::from_fn(|_| cells.next().filter(|cell| *cell != "-").unwrap_or_default()),
        }
    })
    .collect()
});

static BY_NAME: LazyLock<FxHashMap<String, &Gpu>> =
    LazyLock::new(|| GPUS.iter().map(|gpu| (fold(gpu.name()), gpu)).collect());

static BY_MODEL: LazyLock<FxHashMap<String, Vec<&Gpu>>> = LazyLock::new(|| {
    let mut sold: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for gpu in GPUS.iter() {
        list(gpu.cells[7])
            .for_each(|product| sold.entry(ProductName::new(product).model).or_default().push(gpu));
    }
    sold.values_mut().for_each(|gpus| gpus.dedup_by_key(|gpu| gpu.name()));
    sold
});

/// Whose instruction set a target is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// AMD.
    Amd,
    /// NVIDIA.
    Nvidia,
    /// Intel.
    Intel,
    /// SPIR-V for OpenCL, which belongs to no one GPU.
    Khronos,
    /// SPIR-V for Vulkan.
    Vulkan,
}

impl Vendor {
    /// In lower case, as selectors take it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Amd => "amd",
            Self::Nvidia => "nvidia",
            Self::Intel => "intel",
            Self::Khronos => "khronos",
            Self::Vulkan => "vulkan",
        }
    }
}

/// A row of the catalog: an arch, or a code name for one.
#[derive(Debug)]
pub struct Gpu {
    vendor: Vendor,
    cells: [&'static str; 8],
}

impl Gpu {
    /// The whole catalog.
    pub fn all() -> &'static [Gpu] {
        &GPUS
    }

    /// The names of the groups, such as `rdna2` and `ampere`.
    pub fn groups() -> Vec<&'static str> {
        groups().map(|(name, _)| name).collect()
    }

    /// The name, as the catalog spells it.
    pub fn name(&self) -> &'static str {
        self.cells[0]
    }

    /// The compiler's name for it.
    pub fn arch(&self) -> &'static str {
        self.cells[1]
    }

    /// Its vendor.
    pub fn vendor(&self) -> Vendor {
        self.vendor
    }

    /// Such as `RDNA 2` or `Hopper`.
    pub fn generation(&self) -> &'static str {
        self.of_arch(2)
    }

    /// The wavefront, warp or sub-group sizes. For AMD the default comes first.
    pub fn wavefront_sizes(&self) -> Vec<u32> {
        list(self.of_arch(3)).filter_map(|size| size.parse().ok()).collect()
    }

    /// The features that an AMD target ID may name, or the suffixes that an NVIDIA arch may take.
    pub fn features(&self) -> Vec<&'static str> {
        list(self.of_arch(4)).collect()
    }

    /// The other archs that its code runs on: the members of a generic AMD target, or the Intel devices
    /// whose driver accepts it. NVIDIA's follow from the number, as [`crate::Target::runs_on`] knows.
    pub fn covers(&self) -> Vec<&'static str> {
        list(self.of_arch(6)).collect()
    }

    /// The names under which it was sold.
    pub fn products(&self) -> Vec<&'static str> {
        list(self.cells[7]).collect()
    }

    /// The number by which an AMD code object names its processor.
    #[doc(hidden)]
    pub fn machine(&self) -> Option<u8> {
        u8::from_str_radix(self.of_arch(5).strip_prefix("0x")?, 16).ok()
    }

    pub(crate) fn is_code_name(&self) -> bool {
        self.name() != self.arch()
    }

    #[doc(hidden)]
    pub fn named(name: &str) -> Option<&'static Gpu> {
        BY_NAME.get(&fold(name)).copied()
    }

    /// Every row that was sold under this name.
    pub(crate) fn sold_as(product: &str) -> Vec<&'static Gpu> {
        let wanted = ProductName::new(product);
        let gpus = BY_MODEL.get(&wanted.model).into_iter().flatten().copied();
        gpus.filter(|gpu| !wanted.model.is_empty() && wanted.fits(gpu.vendor)).collect()
    }

    fn of_arch(&self, column: usize) -> &'static str {
        Self::named(self.arch()).unwrap_or(self).cells[column]
    }
}

/// Each group's name and members.
pub(crate) fn groups() -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static str>)> {
    rows(GROUPS).filter_map(|row| row.split_once('\t')).map(|(name, members)| (name, list(members)))
}

/// Each of ROCm's and PyTorch's names, with its vendor and its archs, which spaces separate.
pub(crate) fn others_names() -> impl Iterator<Item = (&'static str, Vendor, &'static str)> {
    OTHERS_NAMES.into_iter().flat_map(|(vendor, table)| {
        let rows = rows(table).filter_map(|row| row.split_once('\t'));
        rows.flat_map(move |(names, archs)| list(names).map(move |name| (name, vendor, archs)))
    })
}

/// Normalizes a name, so that case, spaces, `-` and `_` are ignored.
pub(crate) fn fold(name: &str) -> String {
    name.chars()
        .filter(|char| !char.is_whitespace() && !matches!(char, '-' | '_'))
        .flat_map(char::to_lowercase)
        .collect()
}

/// A product's name, divided into what says who made it and what says which one it is.
pub(crate) struct ProductName {
    /// The vendor of each brand word.
    vendors: Vec<Vendor>,
    /// Normalized, and without trademark signs and optional words.
    model: String,
}

impl ProductName {
    pub(crate) fn new(name: &str) -> Self {
        let name =
            ["(tm)", "(r)", "™", "®"].iter().fold(name.to_lowercase(), |name, mark| name.replace(mark, " "));
        let has_word = |word: &str| name.split([' ', '-', '_']).any(|typed| typed == word);
        let mut vendors: Vec<_> =
            PRODUCT_LINES.iter().filter(|(word, _)| has_word(word)).map(|&(_, vendor)| vendor).collect();
        let folded = fold(&name);
        let mut model = folded.as_str();
        while let Some((shorter, vendor)) = OPTIONAL_WORDS.iter().find_map(|&(word, vendor)| {
            Some((model.strip_prefix(word).or(model.strip_suffix(word))?, vendor))
        }) {
            model = shorter;
            vendors.extend(vendor);
        }
        Self { vendors, model: model.into() }
    }

    pub(crate) fn has_brand(&self) -> bool {
        !self.vendors.is_empty()
    }

    /// Whether all its brand words are this vendor's. Vendors reuse each other's model numbers.
    pub(crate) fn fits(&self, vendor: Vendor) -> bool {
        self.vendors.iter().all(|&named| named == vendor)
    }
}

fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.starts_with('#'))
}

fn list(cell: &'static str) -> impl Iterator<Item = &'static str> {
    cell.split("; ").filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_distinct_and_all_references_lead_to_archs() {
        assert_eq!(BY_NAME.len(), GPUS.len());
        let is_arch =
            |name: &str| Gpu::named(name).is_some_and(|gpu| gpu.name() == name && !gpu.is_code_name());
        for gpu in Gpu::all() {
            assert!(is_arch(gpu.arch()) && gpu.covers().into_iter().all(is_arch), "{gpu:?}");
            assert_eq!(gpu.machine().is_some(), gpu.vendor == Vendor::Amd, "{gpu:?}");
        }
        for (name, mut members) in groups() {
            assert!(Gpu::named(name).is_none() && members.all(is_arch), "{name}");
        }
        for (name, _, archs) in others_names() {
            let is_known = |arch: &str| is_arch(&arch.replace("compute_", "sm_"));
            assert!(Gpu::named(name).is_none() && archs.split(' ').all(is_known), "{name}");
        }
    }

    #[test]
    fn a_product_is_found_under_its_own_vendor_s_brand_and_no_other_s() {
        for gpu in Gpu::all() {
            for product in gpu.products() {
                assert!(ProductName::new(product).fits(gpu.vendor), "{product}");
            }
            let Some(&product) = gpu.products().first() else { continue };
            let model = ProductName::new(product).model;
            for (brand, vendor) in
                [("Radeon", Vendor::Amd), ("GeForce", Vendor::Nvidia), ("Intel", Vendor::Intel)]
            {
                let found = Gpu::sold_as(&format!("{brand} {model}"));
                assert_eq!(
                    found.iter().any(|found| found.name() == gpu.name()),
                    vendor == gpu.vendor,
                    "{brand} {model}"
                );
            }
        }
    }
}
