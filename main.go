// Command decom takes Kubernetes machines out of service, each as one durable Temporal workflow.
package main

import (
	"os"

	"github.com/decom/decom/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
