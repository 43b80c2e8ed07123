// Command tools fetches or builds pinned programs and prints their directory.
//
//	tools [NAME...]
//
// With no names it provides the programs that the lab starts.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/decom/decom/lab/tools"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "tools:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	binDir, err := tools.Ensure(ctx, os.Stderr, names(args)...)
	if err != nil {
		return err
	}
	_, err = fmt.Println(binDir)
	return err
}

func names(args []string) []tools.Name {
	if len(args) == 0 {
		return []tools.Name{
			tools.Temporal, tools.KubeAPIServer, tools.KubeControllerManager, tools.Kubectl,
			tools.Etcd, tools.Etcdctl, tools.CAPICore,
		}
	}
	named := make([]tools.Name, len(args))
	for i, arg := range args {
		named[i] = tools.Name(arg)
	}
	return named
}
