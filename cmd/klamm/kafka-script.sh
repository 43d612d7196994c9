#!/bin/sh
# Klamm's stand-in for the Kafka script of this name.
# It runs the klamm binary beside it. `make install` knows its own copies by the line above.

self=$0
# `bash NAME` finds a script on the PATH without saying where.
[ -e "$self" ] || self=$(command -v -- "$self")
case $self in
/*) ;;
*) self=./$self ;;
esac
while [ -L "$self" ] && target=$(readlink "$self"); do
	case $target in
	/*) self=$target ;;
	*) self=${self%/*}/$target ;;
	esac
done

klamm=${self%/*}/klamm
if [ ! -x "$klamm" ]; then
	fault="Error: $klamm is missing; keep ${self##*/} beside it, and link to the script instead of copying it"
	printf '%s\n' "$fault" >&2
	# A restart gate that counts lines would take silence for "all in sync".
	[ -t 1 ] || printf '%s\n' "$fault"
	exit 1
fi
exec "$klamm" --called-as "${self##*/}" "$@"
