// Package deploy holds what is installed in a management cluster.
package deploy

import "embed"

// CRDs has decom's CustomResourceDefinitions, as YAML files in the directory crds.
//
//go:embed crds/*.yaml
var CRDs embed.FS
