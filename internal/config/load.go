package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/decom/decom/internal/teardown"
)

// longestQuote bounds what an error repeats of a key or a value.
const longestQuote = 80

// Load returns the settings: the defaults, with the file, the environment and the flags over them in that order.
// path may be empty, and flags nil. A bad value is refused even where a later source replaces it.
func Load(path string, getenv func(string) string, flags *pflag.FlagSet) (Settings, error) {
	var file map[string]entry
	if path != "" {
		var err error
		if file, err = readFile(path); err != nil {
			return Settings{}, err
		}
	}
	var settings Settings
	var faults []error
	for _, row := range table(&settings) {
		set := func(source, value string) {
			if err := row.field.set(strings.TrimSpace(value)); err != nil {
				faults = append(faults, fmt.Errorf("%s %q %w", source, teardown.Clip(value, longestQuote), err))
			}
		}
		setFromEnvironment := func(variable string) {
			if value := getenv(variable); value != "" {
				set(variable, value)
			}
		}
		set(row.key, row.preset)
		if row.key == "systemNamespace" {
			setFromEnvironment("POD_NAMESPACE")
		}
		if found, ok := file[row.key]; ok {
			set(fmt.Sprintf("%s:%d: %s", path, found.line, row.key), found.value)
		}
		setFromEnvironment(row.variable())
		if flags != nil && flags.Changed(row.flag()) {
			set("--"+row.flag(), flags.Lookup(row.flag()).Value.String())
		}
	}
	return settings, errors.Join(faults...)
}

// AddFlags adds the flags of a scope, but for those that the set has already. Load reads and checks them.
func AddFlags(flags *pflag.FlagSet, scope Scope) {
	for _, row := range table(&Settings{}) {
		if row.scope&scope == 0 || flags.Lookup(row.flag()) != nil {
			continue
		}
		flag := flags.VarPF(&flagText{text: row.preset, kind: row.field.kind}, row.flag(), "", row.usage)
		if row.field.kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagText keeps a flag as it was typed, so that all three sources are parsed and refused alike.
type flagText struct{ text, kind string }

func (f *flagText) String() string { return f.text }
func (f *flagText) Type() string   { return f.kind }

func (f *flagText) Set(text string) error {
	f.text = text
	return nil
}
