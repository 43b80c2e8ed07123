package compat

import (
	"fmt"
	"go/types"
	"regexp"
	"strings"
	"testing"
)

func TestReleasedExportedNamesRemain(t *testing.T) {
	product, today := productSource(t), facts{}
	for _, name := range []string{"activities", "starter", "worker", "workflows"} {
		scope := product[module+"/"+name].Types.Scope()
		for _, declared := range scope.Names() {
			if object := scope.Lookup(declared); object.Exported() {
				today.addDeclaration(name+"."+declared, object)
			}
		}
	}
	assertKept(t, "exported.txt", today)
}

func (f facts) addDeclaration(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		f.add(name, "const "+spell(object.Type())+" "+object.Val().ExactString())
	case *types.TypeName:
		f.add(name, "type")
		f.addMembers(name, object.Type())
	default:
		f.add(name, spell(object.Type()))
	}
}

func (f facts) addMembers(name string, t types.Type) {
	if object, ok := t.Underlying().(*types.Struct); ok {
		for field := range object.Fields() {
			if field.Exported() {
				f.add(name+"."+field.Name(), "field "+spell(field.Type()))
			}
		}
	}
	for receiver, methodsOf := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(methodsOf).Methods() {
			if method.Obj().Exported() {
				f.add(name+"."+method.Obj().Name(), "method of a "+receiver+" "+spell(method.Type()))
			}
		}
	}
}

var internalType = regexp.MustCompile(regexp.QuoteMeta(module) + `/internal/[\w/]+\.\w+`)

// spell writes a type without what no other module can depend on: the names of parameters and of internal types.
func spell(t types.Type) string {
	signature, isFunction := t.(*types.Signature)
	if !isFunction {
		return internalType.ReplaceAllString(t.String(), "internal")
	}
	list := func(variables *types.Tuple) string {
		var spelled []string
		for variable := range variables.Variables() {
			spelled = append(spelled, spell(variable.Type()))
		}
		return strings.Join(spelled, ", ")
	}
	parameters := list(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func(%s) (%s)", parameters, list(signature.Results()))
}
