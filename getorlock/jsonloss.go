package getorlock

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
)

var (
	textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()
	marshalers    = []reflect.Type{reflect.TypeFor[json.Marshaler](), textMarshaler}
	unmarshalers  = []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}

	// jsonTypes are those that JSON decodes into an interface.
	jsonTypes = []reflect.Type{
		reflect.TypeFor[string](), reflect.TypeFor[float64](), reflect.TypeFor[bool](),
		reflect.TypeFor[[]any](), reflect.TypeFor[map[string]any](),
	}
)

// A jsonAudit finds what would not come back from encoding/json as it went in.
type jsonAudit struct {
	seen map[place]bool
	// loose says that the type holds interfaces, so that each value needs an audit of its own.
	loose bool
}

// A place is a type where it stands. JSON cannot call pointer methods on a value in a map.
type place struct {
	reflect.Type
	inMap bool
}

// lost names a part of the type that would not survive, or returns "".
func (a *jsonAudit) lost(t reflect.Type, inMap bool) string {
	if a.seen[place{t, inMap}] {
		return ""
	}
	a.seen[place{t, inMap}] = true
	switch {
	case !implements(t, marshalers...):
	case !implements(t, unmarshalers...):
		return fmt.Sprintf("the %v, which has a method to marshal it and none to unmarshal it", t)
	case inMap && !slices.ContainsFunc(marshalers, t.Implements):
		return fmt.Sprintf("the %v in a map, since only a pointer to it can be marshalled", t)
	default:
		return eclipsed(t, jsonFields, marshalers...)
	}
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128:
		return fmt.Sprintf("the %v", t)
	case reflect.Interface:
		if a.loose = true; t.NumMethod() > 0 {
			return fmt.Sprintf("the %v", t)
		}
	case reflect.Map:
		if kindOfKey(t.Key()) == customKey && !t.Key().Implements(textMarshaler) {
			return fmt.Sprintf("the keys of %v", t)
		}
		return cmp.Or(a.lost(t.Key(), true), a.lost(t.Elem(), true))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return a.lost(t.Elem(), inMap && t.Kind() == reflect.Array)
	case reflect.Struct:
		return cmp.Or(eclipsed(t, jsonFields, unmarshalers...), a.lostField(t, inMap, map[string]bool{}, nil))
	}
	return ""
}

// lostField goes through a struct, and through those that it embeds, whose fields share its names.
func (a *jsonAudit) lostField(t reflect.Type, inMap bool, names map[string]bool, within []reflect.Type) string {
	for field := range jsonFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner, part := pointedTo(field.Type), ""
		promoted := field.Anonymous && inner.Kind() == reflect.Struct && name == ""
		switch name = cmp.Or(name, field.Name); {
		case !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct):
			part = fmt.Sprintf("the unexported field %s of %v", field.Name, t)
		case promoted && !slices.Contains(within, inner):
			part = a.lostField(inner, inMap && inner == field.Type, names, append(within, t))
		case promoted || names[name]:
			part = fmt.Sprintf("the field %s of %v, whose name another field has too", field.Name, t)
		default:
			names[name], part = true, a.lost(field.Type, inMap)
		}
		if part != "" {
			return part
		}
	}
	return ""
}

func jsonFields(t reflect.Type) iter.Seq[reflect.StructField] {
	return func(yield func(reflect.StructField) bool) {
		for field := range t.Fields() {
			if field.Tag.Get("json") != "-" && field.Name != "_" && !yield(field) {
				return
			}
		}
	}
}

// changedInJSON returns a type that one of the value's interfaces holds and would
// not get back, or nil. The value must be one that JSON can encode, and so has no cycle.
func changedInJSON(v reflect.Value) reflect.Type {
	if !v.IsValid() || flat(v.Type()) || implements(v.Type(), marshalers...) {
		return nil
	}
	switch v.Kind() {
	case reflect.Interface:
		if !v.IsNil() && !slices.Contains(jsonTypes, v.Elem().Type()) {
			return v.Elem().Type()
		}
		return changedInJSON(v.Elem())
	case reflect.Pointer:
		return changedInJSON(v.Elem())
	case reflect.Struct:
		for field := range jsonFields(v.Type()) {
			if changed := changedInJSON(v.FieldByIndex(field.Index)); changed != nil {
				return changed
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if flat(v.Type().Elem()) {
			return nil
		}
		for _, item := range v.Seq2() {
			if changed := changedInJSON(item); changed != nil {
				return changed
			}
		}
	}
	return nil
}
