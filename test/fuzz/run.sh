#!/bin/bash
# Usage: run.sh NAME CORPUS [LIBFUZZER OPTION]...
# Puts a target's seeds into the corpus and runs it.  Its log is shown only if it fails.
set -euo pipefail

name=$1
corpus=$2
shift 2
seeds=test/fuzz/$name.seeds
dictionary=test/fuzz/$name.dict
log=build/fuzz/$name.log

mkdir -p "$corpus"
if [[ -f $seeds ]]; then
	number=0
	while IFS= read -r line; do
		number=$((number + 1))
		printf '%b' "$line" >"$corpus/seed-$number"
	done <"$seeds"
fi
if [[ -f $dictionary ]]; then
	set -- "-dict=$dictionary" "$@"
fi

if ! "build/fuzz/fuzz_$name" -timeout=20 "-artifact_prefix=build/fuzz/$name-" "$@" "$corpus" \
	>"$log" 2>&1; then
	tail -n 60 "$log"
	exit 1
fi
echo "$name: $(tail -n 1 "$log")"
