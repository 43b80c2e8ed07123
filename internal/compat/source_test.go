package compat

import (
	"errors"
	"go/types"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const (
	module     = "github.com/decom/decom"
	moduleRoot = "../.."
)

// source has the type-checked packages of the decom binary, by import path. Unlike reflection, it also shows
// constants and unexported types.
type source map[string]*packages.Package

var loadSource = sync.OnceValues(func() (source, error) {
	roots, err := packages.Load(&packages.Config{
		Dir:  moduleRoot,
		Mode: packages.NeedName | packages.NeedImports | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo,
		// This is the Makefile's setting, so the dependencies come from the build cache.
		Env: append(os.Environ(), "CGO_ENABLED=0"),
	}, ".", "./activities/...", "./deploy/...", "./internal/...", "./starter/...", "./worker/...", "./workflows/...")
	if err != nil {
		return nil, err
	}
	loaded := source{}
	for _, root := range roots {
		loaded[root.PkgPath] = root
	}
	// Packages that only tests import are left out, or a fixture could stand in for what the product has lost.
	linked := source{}
	var faults []error
	for queue := []string{module}; len(queue) > 0; queue = queue[1:] {
		pkg := loaded[queue[0]]
		if pkg == nil || linked[pkg.PkgPath] != nil {
			continue
		}
		linked[pkg.PkgPath] = pkg
		for _, fault := range pkg.Errors {
			faults = append(faults, fault)
		}
		for path := range pkg.Imports {
			queue = append(queue, path)
		}
	}
	return linked, errors.Join(faults...)
})

func productSource(t *testing.T) source {
	t.Helper()
	product, err := loadSource()
	require.NoError(t, err)
	return product
}

func isOurs(pkg *types.Package) bool {
	return pkg != nil && strings.HasPrefix(pkg.Path()+"/", module+"/")
}

// typeOf finds a predeclared type, one of decom's named types, or a slice of either, in the source.
func (s source) typeOf(t reflect.Type) types.Type {
	if t.Kind() == reflect.Slice && t.Name() == "" {
		return types.NewSlice(s.typeOf(t.Elem()))
	}
	if t.PkgPath() == "" {
		return types.Universe.Lookup(t.Name()).Type()
	}
	return s[t.PkgPath()].Types.Scope().Lookup(t.Name()).Type()
}
