package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// jsonSchema is the part of a JSON schema that says which keys and values exist.
type jsonSchema struct {
	Ref         string `json:"$ref"`
	Definitions map[string]jsonSchema
	Properties  map[string]jsonSchema
	Items       *jsonSchema
	Enum        []json.RawMessage
}

func readYAML[Document any](t *testing.T, path string) Document {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var document Document
	require.NoError(t, yaml.Unmarshal(text, &document), path)
	return document
}

func (f facts) addSchema(path string, schema jsonSchema, definitions map[string]jsonSchema) {
	if name, refers := strings.CutPrefix(schema.Ref, "#/definitions/"); refers {
		schema = definitions[name]
	}
	f.add(path, "accepted")
	for _, value := range schema.Enum {
		f.add(path, string(value))
	}
	for key, property := range schema.Properties {
		f.addSchema(path+"."+key, property, definitions)
	}
	if schema.Items != nil {
		f.addSchema(path+"[]", *schema.Items, definitions)
	}
}

func (f facts) addDefaults(path string, values map[string]any) {
	for key, value := range values {
		f.add(path+"."+key, "has a default")
		if nested, ok := value.(map[string]any); ok {
			f.addDefaults(path+"."+key, nested)
		}
	}
}

func TestReleasedChartValuesRemain(t *testing.T) {
	today := facts{}
	schema := readYAML[jsonSchema](t, moduleRoot+"/deploy/chart/values.schema.json")
	today.addSchema("$", schema, schema.Definitions)
	today.addDefaults("$", readYAML[map[string]any](t, moduleRoot+"/deploy/chart/values.yaml"))
	assertKept(t, "chart.txt", today)
}

func TestReleasedCRDsAcceptWhatTheyDid(t *testing.T) {
	type definition struct {
		Metadata struct{ Name string }
		Spec     struct {
			Scope string
			Names struct {
				Kind       string
				ShortNames []string
			}
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema jsonSchema }
			}
		}
	}
	paths, err := filepath.Glob(moduleRoot + "/deploy/crds/*.yaml")
	require.NoError(t, err)
	today := facts{}
	for _, path := range paths {
		crd := readYAML[definition](t, path)
		today.add(crd.Metadata.Name, crd.Spec.Scope, crd.Spec.Names.Kind)
		today.add(crd.Metadata.Name, crd.Spec.Names.ShortNames...)
		for _, version := range crd.Spec.Versions {
			today.addSchema(version.Name+" "+crd.Spec.Names.Kind+" $", version.Schema.OpenAPIV3Schema, nil)
		}
	}
	assertKept(t, "crds.txt", today)
}
