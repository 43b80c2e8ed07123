package compat

import (
	"cmp"
	"go/types"
	"reflect"
	"slices"
	"strings"
)

// addShape describes the JSON form of a type: the kind and the tag's options at each path, and the constants that
// may be stored there.
func (f facts) addShape(path string, t types.Type, options ...string) {
	kind := func(name string) { f.add(path, strings.Join(append([]string{name}, options...), ",")) }
	t = types.Unalias(t)
	if named, ok := t.(*types.Named); ok {
		if !isOurs(named.Obj().Pkg()) {
			kind(types.TypeString(named, (*types.Package).Name))
			return
		}
		if encodesItself(named) {
			kind("custom")
			return
		}
		f.add(path, constantsOf(named)...)
	}
	switch t := t.Underlying().(type) {
	case *types.Pointer:
		f.addShape(path, t.Elem(), append(options, "nullable")...)
	case *types.Slice:
		kind("array")
		f.addShape(path+"[]", t.Elem())
	case *types.Map:
		kind("map")
		f.addShape(path+".*", t.Elem())
	case *types.Struct:
		kind("object")
		f.addFields(path, t)
	default:
		kind(t.String())
	}
}

// addFields follows the rules of encoding/json, which lifts the fields of an embedded struct that has no name in its tag.
func (f facts) addFields(path string, object *types.Struct) {
	for i := range object.NumFields() {
		field, tag := object.Field(i), reflect.StructTag(object.Tag(i)).Get("json")
		parts := strings.Split(tag, ",")
		name, options := parts[0], slices.Sorted(slices.Values(parts[1:]))
		embedded, isStruct := field.Type().Underlying().(*types.Struct)
		switch {
		case tag == "-":
		case field.Embedded() && isStruct && name == "":
			f.addFields(path, embedded)
		case field.Exported():
			f.addShape(path+"."+cmp.Or(name, field.Name()), field.Type(), options...)
		}
	}
}

func encodesItself(named *types.Named) bool {
	methods := types.NewMethodSet(types.NewPointer(named))
	return methods.Lookup(nil, "MarshalJSON") != nil || methods.Lookup(nil, "MarshalText") != nil
}

// constantsOf returns the values of the constants that a type's package declares for it, as Go would write them.
func constantsOf(named types.Type) []string {
	var values []string
	scope := types.Unalias(named).(*types.Named).Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if declared, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(declared.Type(), named) {
			values = append(values, declared.Val().ExactString())
		}
	}
	return values
}
