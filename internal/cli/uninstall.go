package cli

import "github.com/spf13/cobra"

func installationCommands(*globals) []*cobra.Command { return nil }
