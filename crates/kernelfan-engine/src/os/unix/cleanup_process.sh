#!/bin/sh
# Started by kernelfan, and waits for it to end, however it does. Each line of input has the number of tokens that it
# owes the jobserver, whose pipe is standard output, and then the process groups that are running. $1 starts the names of
# the scratch folders.
trap '' HUP INT PIPE TERM
tokens=0
groups=
while read -r count list; do
    tokens=$count
    groups=$list
done
for group in $groups; do kill -s KILL -- "-$group"; done
while [ "$tokens" -gt 0 ]; do
    printf +
    tokens=$((tokens - 1))
done
for folder in "$1"*; do
    # A compiler that is dying may write one last file.
    [ ! -d "$folder" ] || rm -rf "$folder" || { sleep 1; rm -rf "$folder"; }
done
