package cli

import "github.com/spf13/cobra"

func previewCommands(*globals) []*cobra.Command { return nil }
