// Package apiserver stops a departing control plane's kube-apiserver gracefully, so that its clients reconnect to the
// others. It has both ends: the helper that runs on the Node, and what a worker does from outside.
package apiserver

import (
	"strings"
	"time"
)

// program is the name of the API server's binary.
const program = "kube-apiserver"

// Server is what an API server's mirror Pod says of it.
type Server struct {
	Pod  string
	Port int
	// ShutdownDelay is how long it goes on accepting connections after SIGTERM.
	ShutdownDelay time.Duration
}

// flagValue returns the value that a command line gives a flag, or "". As in the API server, the last one counts.
func flagValue(args []string, name string) (value string) {
	for i, arg := range args {
		if joined, found := strings.CutPrefix(arg, "--"+name+"="); found {
			value = joined
		} else if arg == "--"+name && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}
