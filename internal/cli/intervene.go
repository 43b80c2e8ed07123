package cli

import "github.com/spf13/cobra"

func interventionCommands(*globals) []*cobra.Command { return nil }
