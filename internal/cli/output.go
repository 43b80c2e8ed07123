package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

// outputFormat is the value of -o.
type outputFormat string

func addOutputFlag(command *cobra.Command) *outputFormat {
	format := command.Flags().StringP("output", "o", "text", "text or json")
	// This fails only for a flag that does not exist.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return (*outputFormat)(format)
}

func (f *outputFormat) validate() error {
	if *f != "text" && !f.isJSON() {
		return usagef("--output %q is not text or json", string(*f))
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
