# shellcheck shell=sh
# Run in a copy of project/, this has $KERNELFAN write each kind of JSON into ../json.

mkdir ../json
json() {
    name=$1
    shift
    "$KERNELFAN" "$@" --format json >"../json/$name" || [ $? = 1 ]
}
await_event() {
    tries=0
    until grep -q "$1" ../json/watch; do
        [ $((tries += 1)) -lt 1200 ]
        sleep 0.05
    done
}
heavy='__kernel void twice(__global float16 *v) { v[0] = v[1] * v[2] + v[3] * v[4]; }'

json explain explain
json build build --compile-commands ../json/compile-commands
json shard build --shard 1/2
json analyze analyze
"$KERNELFAN" analyze --save-baseline ../figures.tsv
json package package --output ../package
cp ../package/index.json ../json/package-index
json verify-load verify ../package --load
rm ../package/gfx900/fill.hsaco
json verify verify ../package
json doctor doctor
json targets targets gfx90a gfx11-generic gfx1201 sm_80
json devices devices
json cache-stats cache stats
json cache-verify cache verify
json cache-prune cache prune

: >../json/watch
"$KERNELFAN" watch --format json --exec 'echo ran' >../json/watch &
watch=$!
trap 'kill $watch' EXIT
await_event '"event":"output"'
echo "$heavy" >twice.cl
await_event '"before"'
cp targets.toml ../targets.toml
echo 'not TOML' >>targets.toml
await_event '"event":"error"'
trap - EXIT
kill $watch
wait $watch || true
cp ../targets.toml .

json baseline analyze --baseline ../figures.tsv
echo 'not OpenCL' >twice.cl
json failed-build build
