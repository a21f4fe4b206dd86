#!/bin/sh
# Usage: prelink.sh OUTPUT INPUT...
#
# Makes a static library for Linux whose only global names are ritenta_*. Rust's own archive also exports its standard
# library and a libm, which clash with other Rust libraries and take the place of the system's functions.
# BINUTILS is what the names of the tools start with, for another architecture.
set -eu
output=$1
shift
object=$output.o
roots=$("${BINUTILS:-}readelf" --symbols --wide "$1" | awk '$5 == "GLOBAL" && $8 ~ /^ritenta_/ && $7 != "UND" { print "-u", $8 }')
# shellcheck disable=SC2086
"${BINUTILS:-}ld" --relocatable --gc-sections --force-group-allocation $roots "$@" -o "$object"
"${BINUTILS:-}objcopy" --wildcard --keep-global-symbol='ritenta_*' --remove-section=.llvmbc --remove-section=.llvmcmd \
  --strip-debug --strip-unneeded "$object"
rm -f "$output"
"${BINUTILS:-}ar" rcs "$output" "$object"
rm "$object"
