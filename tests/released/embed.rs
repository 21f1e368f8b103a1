// Every item of the module that `embed` wrote in release 0.1.0. A test of build scripts compiles this beside today's.
const _: fn(&str, &str) -> Option<&'static Code> = find;
const _: fn(&str, &str) -> Option<&'static [u8]> = bundle;
const _: fn() -> (&'static [Code], &'static [Bundle]) = || (ALL, BUNDLES);
const _: fn(Code) -> [&'static str; 3] = |code| [code.kernel, code.target, code.arch];
const _: fn(Code) -> (&'static [u8], Option<&'static str>) = |code| (code.bytes, code.ptx);
const _: fn(Bundle) -> ([&'static str; 2], &'static [u8]) = |it| ([it.kernel, it.format], it.bytes);
const _: fn() = || {
    fn check<T: Copy + Send + Sync>() {}
    check::<(Code, Bundle)>();
};
