#!/bin/sh
# This stands in for decom's image. It sends the signal in its argument to each API server that it finds in HOST_PROC.
status=1
for process in "$HOST_PROC"/[0-9]*; do
	if grep -qs kube-apiserver "$process/cmdline"; then
		kill "-$1" "${process##*/}" && status=0
	fi
done
cat "$HOST_PROC/sys/kernel/random/boot_id"
exit $status
