package cli

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// outputFormat is the value of -o.
type outputFormat string

// formats returns text and json, and those that only some commands have.
func formats(further []string) (all []string, inWords string) {
	all = append([]string{"text", "json"}, further...)
	return all, strings.Join(all[:len(all)-1], ", ") + " or " + all[len(all)-1]
}

func addOutputFlag(command *cobra.Command, further ...string) *outputFormat {
	all, inWords := formats(further)
	format := command.Flags().StringP("output", "o", "text", inWords)
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(all, cobra.ShellCompDirectiveNoFileComp))
	return (*outputFormat)(format)
}

func (f *outputFormat) validate(further ...string) error {
	if all, inWords := formats(further); !slices.Contains(all, string(*f)) {
		return usagef("--output %q is not %s", string(*f), inWords)
	}
	return nil
}

func (f *outputFormat) isJSON() bool { return *f == "json" }

func writeJSON[Value any](out io.Writer, value Value) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// writeJSONLine writes one value of a stream.
func writeJSONLine[Value any](out io.Writer, value Value) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
