/* The fixed part of a package's C header. It must choose as `model/lookup.rs` and `embed/interface.rs` do. */
#include <string.h>

struct kernels_value {
    const char *key, *value;
};

struct kernels_code {
    /* A bundle has its format for target and arch. */
    const char *kernel, *target, *arch;
    /* A NUL follows the `size` bytes. */
    const unsigned char *bytes;
    size_t size;
    /* The values of the kernel's variant, up to an entry whose key is NULL. */
    const struct kernels_value *variant;
    /* The other processors that the code runs on, with spaces between them. It is NULL for a bundle. */
    const char *covers;
    /* The target's place in the kernel's list. */
    long position;
};

extern const struct kernels_code kernels_all[];

static inline char kernels_lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

/* Whether `list`, which `separator` divides, has the first `length` bytes of `word` as an item. */
static inline int kernels_has(const char *list, const char *separator, const char *word, size_t length) {
    for (; *list; list += *list != 0) {
        size_t own = strcspn(list, separator);
        if (own == length && !strncmp(list, word, length)) return 1;
        list += own;
    }
    return 0;
}

/* The number in `86`, `8.6` or `90a`, or -1. */
static inline long kernels_number(const char *text) {
    long number = -1;
    for (; number < 10000 && (*text == '.' || (*text >= '0' && *text <= '9')); text++)
        if (*text != '.') number = (number < 0 ? 0 : 10 * number) + (*text - '0');
    return text[strspn(text, "af")] ? -1 : number;
}

/* Tegras share no machine code with other GPUs. */
static inline int kernels_is_apart(long sm) {
    return sm == 32 || sm == 53 || sm == 62 || sm == 72 || sm == 87 || sm == 88 || sm == 101 || sm == 110;
}

/* How well `code` suits `device`, which is in lower case: the greatest is the best, and 0 does not run. */
static inline long kernels_fit(const struct kernels_code *code, const char *device) {
    const char *arch = code->arch, *need;
    size_t processor = strcspn(arch, ":"), gpu = strcspn(device, ":");
    int is_cubin = !strncmp(arch, "sm_", 3), is_exact = processor == gpu && !strncmp(arch, device, gpu);
    long features = 0;
    if (is_cubin || !strncmp(arch, "compute_", 8)) {
        long built = kernels_number(strchr(arch, '_') + 1);
        long sm = kernels_number(strncmp(device, "sm_", 3) ? device : device + 3);
        int is_family = built == sm || (built / 10 == sm / 10 && !kernels_is_apart(built) && !kernels_is_apart(sm));
        char suffix = arch[processor - 1];
        int runs = suffix == 'a' ? built == sm : is_family || (suffix != 'f' && !is_cubin);
        return runs && built <= sm ? 1 + is_cubin * 1000000L + 10 * built + (suffix == 'a' ? 2 : suffix == 'f') : 0;
    }
    if (!is_exact && !kernels_has(code->covers, " ", device, gpu)) return 0;
    for (need = arch + processor; *need; need += 1 + strcspn(need + 1, ":"), features++)
        if (!kernels_has(device + gpu, ":", need + 1, strcspn(need + 1, ":"))) return 0;
    return 1 + is_exact * 1000000L + 10 * features;
}

/* The best code of `kernel` that runs on `device`, or NULL. The device is named as its driver does:
   "gfx90a:sramecc+:xnack-", "sm_86", "8.6" or "Fiji". */
static inline const struct kernels_code *kernels_find(const char *kernel, const char *device) {
    const struct kernels_code *code, *best = NULL, *named = NULL;
    const char *start = device + strspn(device, " \t\r\n");
    char lower[256];
    size_t length = strlen(start), at;
    long best_fit = 0;
    while (length > 0 && strchr(" \t\r\n", start[length - 1])) length--;
    if (length >= sizeof lower) return NULL;
    for (at = 0; at < length; at++) lower[at] = kernels_lower(start[at]);
    lower[length] = 0;
    for (code = kernels_all; code->kernel; code++) {
        long fit;
        if (!code->covers || strcmp(code->kernel, kernel)) continue;
        fit = 2 * kernels_fit(code, strncmp(start, "amdgcn-amd-amdhsa--", 19) ? lower : lower + 19);
        fit += fit && !strcmp(code->target, device);
        if (fit > best_fit || (best && fit == best_fit && code->position > best->position)) {
            best = code;
            best_fit = fit;
        }
        for (at = 0; lower[at] && kernels_lower(code->target[at]) == lower[at];) at++;
        if (!lower[at] && !code->target[at] && (!named || code->position < named->position)) named = code;
    }
    return best ? best : named;
}
