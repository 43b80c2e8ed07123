package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/decom/decom/internal/teardown"
)

const (
	faultsShown = 10
	nullTag     = "!!null"
)

// entry is a value in the file.
type entry struct {
	value string
	line  int
}

// readFile returns a file's entries by key.
func readFile(path string) (map[string]entry, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w. Fix: correct --config or DECOM_CONFIG", err)
	}
	var entries map[string]entry
	// The decoder takes care of byte-order marks, UTF-16 and line ends.
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return entries, nil
		case err != nil:
			return nil, fmt.Errorf("%s is not YAML (%s). Fix: save it as UTF-8, with one `key: value` on each line, and no tabs or no-break spaces",
				path, teardown.Clip(strings.TrimPrefix(err.Error(), "yaml: "), 2*longestQuote))
		case len(document.Content) == 0 || document.Content[0].Tag == nullTag:
			continue
		case entries != nil:
			return nil, fmt.Errorf("%s:%d: a second document begins. Fix: remove the --- between the two", path, document.Line)
		}
		if entries, err = readMapping(path, document.Content[0]); err != nil {
			return nil, err
		}
	}
}

func readMapping(path string, mapping *yaml.Node) (map[string]entry, error) {
	if mapping.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s:%d: expected keys with values. Fix: write one `key: value` on each line, with a space after the colon", path, mapping.Line)
	}
	entries := map[string]entry{}
	var faults []error
	for i := 0; i < len(mapping.Content) && len(faults) < faultsShown; i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		refuse := func(format string, args ...any) {
			faults = append(faults, fmt.Errorf("%s:%d: %s", path, key.Line, fmt.Sprintf(format, args...)))
		}
		first, repeated := entries[key.Value]
		switch meant := meantKey(key.Value); {
		case meant == "":
			refuse("unknown key %q. Fix: use one of %s", teardown.Clip(key.Value, longestQuote), strings.Join(Keys(), ", "))
		case meant != key.Value:
			refuse("unknown key %q. Fix: write %s", teardown.Clip(key.Value, longestQuote), meant)
		case repeated:
			refuse("%s is already set on line %d. Fix: keep one of the two", key.Value, first.line)
		case value.Kind != yaml.ScalarNode:
			refuse("%s has a list or a map. Fix: give it one value; where it takes several, put only commas between them", key.Value)
		case value.Tag == nullTag:
			entries[key.Value] = entry{line: key.Line}
		case !strings.HasPrefix(value.Tag, "!!"):
			refuse("%s has a YAML tag, which decom does not expand. Fix: write the value itself", key.Value)
		default:
			entries[key.Value] = entry{value: value.Value, line: key.Line}
		}
	}
	return entries, errors.Join(faults...)
}

// meantKey returns the key that differs from a written one only in case and separators, or "".
func meantKey(written string) string {
	bare := strings.NewReplacer("-", "", "_", "", ".", "", " ", "").Replace(written)
	for _, key := range Keys() {
		if strings.EqualFold(key, bare) {
			return key
		}
	}
	return ""
}
