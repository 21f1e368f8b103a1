# shellcheck shell=sh disable=SC1091,SC2154
# Runs on the worker, in the input root: checks the toolchain, runs the commands and writes a report.
# Needs only a POSIX shell and coreutils.
#
# job.sh sets project, mirror, scratch, seconds and stamps, and defines tests, small and large.
# The report is a verdict, a stamp, the project's path and the log, with a NUL after each but the last.

top=$(pwd -P)
here=${top%/}/kernelfan-action
log=$here/out/log
stamp=
. "$here/job.sh"

refuse() {
    printf 'refused\0\0\0%s' "$1" >"$here/out/report"
    exit 0
}

absent() { [ ! -e "$1" ] || refuse "$1 exists there, but not here"; }
present() { { [ -e "$1" ] && [ ! -d "$1" ]; } || refuse "$1 is not a file there"; }
folder() { [ -d "$1" ] || refuse "$1 is not a folder there"; }
listing() { { [ -d "$1" ] && [ "$(ls -A "$1/")" = "$2" ]; } || refuse "$1 has other entries there"; }

sums() {
    [ -s "$here/$1" ] || return 0
    failed=$(sha256sum --quiet -c "$here/$1" 2>/dev/null) && return
    [ -n "$failed" ] || refuse "sha256sum does not run there"
    refuse "${failed%%: FAILED*} is missing or has other content there"
}

states() { [ $# = 0 ] || stat -L -c '%.9Z/%.9Y/%d/%i/%s' -- "$@" 2>/dev/null; }

# A stamp identifies the large files as they are during one boot of this worker. It rests on ctimes, which
# every edit changes, with two exceptions that get no stamp. A file changed in the last two seconds could
# change again with the same ctime. And a container image makes its times up, which shows in whole seconds.
make_stamp() {
    [ -n "$large_states" ] && read -r boot </proc/sys/kernel/random/boot_id && [ -n "$boot" ] || return
    for state in $large_states; do
        case ${state%%/*} in *.000000000) return ;; *.*) ;; *) return ;; esac
        [ "${state%%.*}" -lt $((now - 2)) ] || return
    done
    stamp=$(printf '%s %s' "$boot" "$large_states" | sha256sum)
    stamp=${stamp%% *}
}

mkdir -p "$here/out" "$project/$scratch" && : >"$log" || exit
now=$(date +%s)
small_states=$(small states)
large_states=$(large states) && make_stamp 2>/dev/null
tests
sums small.sums
case " $stamps " in *" ${stamp:-none} "*) ;; *) sums large.sums ;; esac

cd -P "$project" || exit
# A toolchain that was sent: programs find their loader here, and clang, which takes the mirror for /, finds the project.
if [ -n "$mirror" ]; then
    ln -s "$mirror/.loader" .kernelfan-ld && mkdir -p "$mirror$top" &&
        ln -s "${top%/}/kernelfan-work" "$mirror$top/" || exit
    [ -e "$mirror/dev" ] || ln -s /dev "$mirror/" || exit
    # Clang crashes on an overlay of / itself, so each folder in it gets a root.
    roots=
    for name in "$mirror"/*; do
        name=${name##*/}
        roots="$roots${roots:+,}{name: '/$name', type: directory-remap, external-contents: '$name'}"
    done
    echo "{version: 0, use-external-names: false, fallthrough: false, overlay-relative: true, roots: [$roots]}" >"$mirror/.overlay"
fi
# Inputs may be read-only links into the worker's cache, and a command may write to what it is given.
if [ -d "$here/given" ]; then
    cp -RL "$here/given/." "$scratch" && chmod -R u+w "$scratch" || exit
fi

# commands.sh prints the last exit status, unless it is killed first.
verdict=$(timeout -s KILL "$seconds" /bin/sh "$here/commands.sh" "$log" </dev/null 2>/dev/null)
case $?/$verdict in
    0/?*) ;;
    124/* | 137/*) verdict=late ;;
    *) refuse "timeout does not run there" ;;
esac

tests
{ [ "$(small states)" = "$small_states" ] && [ "$(large states)" = "$large_states" ]; } ||
    refuse "the toolchain changed there while the job ran"

head=524288
tail=32768
{
    printf '%s\0' "$verdict" "$stamp" "$PWD"
    if [ -s "$log" ]; then
        excess=$(($(wc -c <"$log") - head - tail))
        if [ "$excess" -gt 0 ]; then
            head -c "$head" "$log" && printf '\n[%s bytes of output left out]\n' "$excess" && tail -c "$tail" "$log"
        else
            cat "$log"
        fi
    fi
} >"$here/out/report"
