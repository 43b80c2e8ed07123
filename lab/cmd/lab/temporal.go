package main

import (
	"github.com/spf13/cobra"

	"github.com/decom/decom/lab/server"
)

func addTemporalFlag(command *cobra.Command, kind *server.TemporalKind) {
	command.Flags().TextVar(kind, "temporal", server.DevelopmentServer, "the `kind` of Temporal: dev for its development server, or postgres for its real server on PostgreSQL")
}
